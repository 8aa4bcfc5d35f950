"""What surrounds every call: limits of load, decoding, the error map, metrics and logs."""

import asyncio
import time
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode, aio
from prometheus_client import Counter, Gauge, Histogram

from reconiq import logs
from reconiq.errors import InvalidInput
from reconiq.rpc.inbox import Context, Inbox
from reconiq.rpc.settings import GrpcSettings
from reconiq.rpc.status import RETRY_AFTER_HEADER, Busy, status_of

log = logs.get_logger(__name__)
CALLS = Counter("reconiq_grpc_calls", "Finished calls.", ["method", "code"])
SECONDS = Histogram(
    "reconiq_grpc_call_seconds",
    "From a call's start to its end.",
    ["method"],
    buckets=(0.0005, 0.002, 0.01, 0.05, 0.25, 1, 2.5, 10, 30, 120),
)
RUNNING = Gauge("reconiq_grpc_calls_in_progress", "Calls begun and not yet finished.")
_STREAMING_CALL: ContextVar[Context] = ContextVar("streaming_call")
_RETRY_AFTER_MS = 250  # how long a caller is asked to wait when the server is busy
_DEADLINE_MARGIN_S = 0.05  # a caller's deadline passes slightly before the server's copy of it


class Gate:
    """Admits calls to one server. Used only from its event loop, so it needs no lock."""

    def __init__(self, settings: GrpcSettings) -> None:
        self.running = 0
        self._settings = settings
        self._second, self._begun = 0, 0
        self._inbox = Inbox(settings.max_message_mib)
        RUNNING.set_function(lambda: self.running)

    def route(self, server: aio.Server, service: ServiceDescriptor, servicer: object) -> None:
        """Serve each method of `service` by the servicer's coroutine or asynchronous generator of that name."""
        methods = {each.name: self._handler(each, getattr(servicer, each.name)) for each in service.methods}
        server.add_registered_method_handlers(service.full_name, methods)

    def _admit(self, now: float) -> None:
        if int(now) != self._second:
            self._second, self._begun = int(now), 0
        self._begun += 1
        if self._begun > self._settings.max_calls_per_second:
            raise Busy(f"the server takes {self._settings.max_calls_per_second} calls a second; try again")
        if self.running > self._settings.max_calls:
            raise Busy(f"the server already has {self._settings.max_calls} calls in progress; try again")

    def _handler(self, method: MethodDescriptor, serve: Callable[[Any], Any]) -> Any:
        name = f"{method.containing_service.name}/{method.name}"
        from_bytes = GetMessageClass(method.input_type).FromString
        succeeded, seconds = CALLS.labels(name, "OK"), SECONDS.labels(name)
        inbox = self._inbox

        async def unary(context: Context) -> bytes | None:
            return (await serve(from_bytes(await inbox.only(context)))).SerializeToString()

        async def streaming(context: Context) -> bytes | None:
            _STREAMING_CALL.set(context)
            if method.client_streaming:
                given: Any = (from_bytes(message) async for message in inbox.each(context))
            else:
                given = from_bytes(await inbox.only(context))
            with logs.request(_header(context, logs.REQUEST_ID_HEADER)):
                if not method.server_streaming:
                    return (await serve(given)).SerializeToString()
                async for response in serve(given):
                    await context.write(response.SerializeToString())
                return None

        respond = streaming if method.client_streaming or method.server_streaming else unary

        async def handle(_: object, context: Context) -> bytes | None:
            start = time.monotonic()
            self.running += 1
            try:
                self._admit(start)
                response = await respond(context)
                succeeded.inc()
                return response
            except asyncio.CancelledError:
                CALLS.labels(name, "DEADLINE_EXCEEDED" if _is_late(context) else "CANCELLED").inc()
                raise
            except Exception as error:
                await _fail(name, error, context, cut_off=_is_late(context))
                raise
            finally:
                self.running -= 1
                inbox.release(context)
                seconds.observe(time.monotonic() - start)

        # To gRPC every method takes a stream, which is the same on the wire. Otherwise it would receive a
        # call's message before the call has been admitted.
        handler: Any = (
            grpc.stream_stream_rpc_method_handler
            if method.server_streaming
            else grpc.stream_unary_rpc_method_handler
        )
        return handler(handle)


def request_header(name: str) -> str | None:
    """A header of the streaming call that is being served."""
    return _header(_STREAMING_CALL.get(), name)


def _header(context: Context, name: str) -> str | None:
    return next((str(value) for key, value in context.invocation_metadata() or () if key == name), None)


def _is_late(context: Context) -> bool:
    """Whether the call's deadline has passed, as its caller sees it."""
    left_s = context.time_remaining()
    return left_s is not None and left_s <= _DEADLINE_MARGIN_S


async def _fail(method: str, error: Exception, context: Context, *, cut_off: bool) -> None:
    """Count and log the error, and end the call with its status.

    A request that its deadline has `cut_off` looks incomplete. It is counted as late, not as malformed.
    """
    malformed = InvalidInput(f"the request is not a message that {method} takes, or it is cut short")
    with logs.request(_header(context, logs.REQUEST_ID_HEADER)) as request_id:
        code, details = status_of(malformed if isinstance(error, DecodeError) else error, request_id)
        late = cut_off and code is StatusCode.INVALID_ARGUMENT
        CALLS.labels(method, "DEADLINE_EXCEEDED" if late else code.name).inc()
        if code is StatusCode.INTERNAL:
            log.error("call failed", method=method, exc_info=error)
        elif not (late or isinstance(error, Busy)):
            log.info("call refused", method=method, code=code.name, reason=details)
    # gRPC keeps the error in a cycle of references, and its frames would keep the call's messages in memory.
    traceback.clear_frames(error.__traceback__)
    retry = ((RETRY_AFTER_HEADER, str(_RETRY_AFTER_MS)),) if isinstance(error, Busy) else ()
    await context.abort(code, details, ((logs.REQUEST_ID_HEADER, request_id), *retry))
