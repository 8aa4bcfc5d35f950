"""What surrounds every call: limits of load, decoding, the error map, metrics and logs."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode, aio
from prometheus_client import Counter, Gauge, Histogram

from reconiq import logs
from reconiq.errors import InvalidInput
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
Context = aio.ServicerContext[bytes, bytes]
_STREAMING_CALL: ContextVar[Context] = ContextVar("streaming_call")
_MOST_HELD_MIB = 256  # of the messages being worked on, each of which is copied about three times
_SMALL_MESSAGE_BYTES = 2**17  # Smaller messages are bounded well enough by the number of calls.
_RETRY_AFTER_MS = 250  # how long a caller is asked to wait when the server is busy
_DEADLINE_MARGIN_S = 0.05  # a caller's deadline passes slightly before the server's copy of it
_HANDLERS: dict[tuple[bool, bool], Any] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


class Gate:
    """Admits calls to one server. Used only from its event loop, so it needs no lock."""

    def __init__(self, settings: GrpcSettings) -> None:
        self.running = 0
        self._settings = settings
        self._second, self._begun = 0, 0
        self._held: dict[Context, int] = {}  # the size of each call's latest message, if it is large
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

    def _hold(self, context: Context, message: bytes) -> bytes:
        """Count a message against the server's memory, until the call's next message or its end."""
        self._held.pop(context, None)
        if len(message) > _SMALL_MESSAGE_BYTES:
            if self._held and sum(self._held.values()) + len(message) > _MOST_HELD_MIB << 20:
                raise Busy(f"the server already has {_MOST_HELD_MIB} MiB of messages in hand; try again")
            self._held[context] = len(message)
        return message

    def _handler(self, method: MethodDescriptor, serve: Callable[[Any], Any]) -> Any:
        name = f"{method.containing_service.name}/{method.name}"
        from_bytes = GetMessageClass(method.input_type).FromString
        succeeded, seconds = CALLS.labels(name, "OK"), SECONDS.labels(name)

        def parse(context: Context, message: bytes) -> Message:
            return from_bytes(self._hold(context, message))

        async def unary(request: bytes, context: Context) -> bytes | None:
            return (await serve(parse(context, request))).SerializeToString()

        async def streaming(request: bytes, context: Context) -> bytes | None:
            _STREAMING_CALL.set(context)
            given = _requests(context, parse) if method.client_streaming else parse(context, request)
            with logs.request(_header(context, logs.REQUEST_ID_HEADER)):
                if not method.server_streaming:
                    return (await serve(given)).SerializeToString()
                async for response in serve(given):
                    await context.write(response.SerializeToString())
                return None

        respond = streaming if method.client_streaming or method.server_streaming else unary

        async def handle(request: Any, context: Context) -> bytes | None:
            start = time.monotonic()
            self.running += 1
            try:
                self._admit(start)
                response = await respond(request, context)
                succeeded.inc()
                return response
            except asyncio.CancelledError:
                CALLS.labels(name, "DEADLINE_EXCEEDED" if _is_late(context) else "CANCELLED").inc()
                raise
            except Exception as error:
                await _fail(name, error, context, cut_off=method.client_streaming and _is_late(context))
                raise
            finally:
                self.running -= 1
                self._held.pop(context, None)
                seconds.observe(time.monotonic() - start)

        return _HANDLERS[method.client_streaming, method.server_streaming](handle)


async def _requests(context: Context, parse: Callable[[Context, bytes], Message]) -> AsyncIterator[Message]:
    """Each message is read only when it is wanted, so that HTTP/2's flow control slows a fast sender."""
    while isinstance(request := await context.read(), bytes):
        yield parse(context, request)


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

    An upload that its deadline has `cut_off` looks incomplete. It is counted as late, not as malformed.
    """
    if isinstance(error, DecodeError):
        error = InvalidInput(f"the request is not a message that {method} takes, or it is cut short")
    with logs.request(_header(context, logs.REQUEST_ID_HEADER)) as request_id:
        code, details = status_of(error, request_id)
        late = cut_off and code is StatusCode.INVALID_ARGUMENT
        CALLS.labels(method, "DEADLINE_EXCEEDED" if late else code.name).inc()
        if code is StatusCode.INTERNAL:
            log.error("call failed", method=method, exc_info=error)
        elif not (late or isinstance(error, Busy)):
            log.info("call refused", method=method, code=code.name, reason=details)
    retry = ((RETRY_AFTER_HEADER, str(_RETRY_AFTER_MS)),) if isinstance(error, Busy) else ()
    await context.abort(code, details, ((logs.REQUEST_ID_HEADER, request_id), *retry))
