"""The one map between errors and gRPC status codes, in both directions."""

from grpc import StatusCode

from reconiq.errors import (
    InvalidInput,
    LimitExceeded,
    Misconfigured,
    NotFound,
    ReconiqError,
    Unavailable,
    Unmeasurable,
)
from reconiq.rpc.people import Forbidden, Unauthenticated

RETRY_AFTER_HEADER = "grpc-retry-pushback-ms"  # gRPC's own name, which other clients' retry policies obey


class Busy(Unavailable):
    """The server is at a limit of load. Unlike input that is too large, the same call will succeed later."""


_CODES: dict[type[ReconiqError], StatusCode] = {
    InvalidInput: StatusCode.INVALID_ARGUMENT,
    Unmeasurable: StatusCode.FAILED_PRECONDITION,
    NotFound: StatusCode.NOT_FOUND,
    Unauthenticated: StatusCode.UNAUTHENTICATED,
    Forbidden: StatusCode.PERMISSION_DENIED,
    Busy: StatusCode.RESOURCE_EXHAUSTED,
    LimitExceeded: StatusCode.RESOURCE_EXHAUSTED,
    Unavailable: StatusCode.UNAVAILABLE,
}
_ERRORS = {code: kind for kind, code in _CODES.items()} | {
    StatusCode.DEADLINE_EXCEEDED: Unavailable,
    StatusCode.CANCELLED: Unavailable,  # by a server that stopped
    StatusCode.UNAUTHENTICATED: Misconfigured,
    StatusCode.PERMISSION_DENIED: Misconfigured,
    StatusCode.UNIMPLEMENTED: Misconfigured,
}


def status_of(error: Exception, request_id: str) -> tuple[StatusCode, str]:
    """The status and text for the caller. An unexpected error's text is withheld, as it may name a patient."""
    for kind, code in _CODES.items():
        if isinstance(error, kind):
            return code, str(error)[:1000]  # trailers are limited to 8 KiB
    return StatusCode.INTERNAL, f"internal error; the server's log has it under request id {request_id}"


def error_of(code: StatusCode, details: str, *, retry_after: bool) -> ReconiqError:
    return (Busy if retry_after else _ERRORS.get(code, ReconiqError))(details)
