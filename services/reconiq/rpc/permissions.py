"""The right that each RPC needs, and the check of a call's token against it."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from grpc import aio

from reconiq.errors import Misconfigured, ReconiqError
from reconiq.rpc.calls import CALLS
from reconiq.rpc.inbox import Context
from reconiq.rpc.people import Forbidden, Right
from reconiq.rpc.status import status_of
from reconiq.rpc.tokens import Tokens, bearer

_HEALTH = "/grpc.health.v1.Health/"
_SERVICES = {
    "reconiq.v1.ResultsService": {Right.VIEW: "ListResults GetResult"},
    "reconiq.v1.ScoringService": {
        Right.VIEW: "ListModels ListMeasures",
        Right.SCORE: "ScoreVolume ScoreFiles",
    },
    "reconiq.v1.DetectabilityService": {Right.SCORE: "ScoreVolume ScoreFiles ScorePatches StreamPatches"},
    "reconiq.v1.PerceptualService": {Right.SCORE: "ScoreVolume ScoreFiles ScoreImages Compare"},
    "inference.GRPCInferenceService": {
        Right.VIEW: "ServerLive ServerReady ServerMetadata ModelReady ModelMetadata ModelConfig RepositoryIndex",
        Right.SCORE: "ModelInfer ModelStreamInfer",
    },
    "grpc.reflection.v1alpha.ServerReflection": {Right.VIEW: "ServerReflectionInfo"},
}
RIGHTS = {
    f"/{service}/{method}": right
    for service, rights in _SERVICES.items()
    for right, methods in rights.items()
    for method in methods.split()
}


def require_stated(service: ServiceDescriptor) -> None:
    """Refuse to serve a method that states no right, so that the omission shows even on a server without tokens."""
    for method in service.methods:
        if f"/{service.full_name}/{method.name}" not in RIGHTS:
            raise Misconfigured(f"{method.full_name} states no right in reconiq.rpc.permissions")


class TokenCheck(aio.ServerInterceptor):
    """Refuses a call that its token does not allow, before any of its messages is read. Health checks are exempt."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        details: grpc.HandlerCallDetails,
    ) -> Any:
        handler = await continuation(details)
        if details.method.startswith(_HEALTH):
            return handler
        offered = dict(details.invocation_metadata or ()).get("authorization", "")
        try:
            person = self._tokens.holder(bearer(str(offered)))
            if details.method in RIGHTS:
                person.require(RIGHTS[details.method])
            elif handler:  # Without a handler, gRPC answers that the method does not exist.
                raise Forbidden("this method states no role, so nobody may call it")
        except ReconiqError as error:
            return grpc.stream_stream_rpc_method_handler(partial(_refuse, error))
        return handler


async def _refuse(error: ReconiqError, _: object, context: Context) -> None:
    code, text = status_of(error, "")
    CALLS.labels("any", code.name).inc()
    await context.abort(code, text)
