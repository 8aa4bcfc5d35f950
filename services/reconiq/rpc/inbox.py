"""Keeps the messages that are arriving, or being worked on, within the server's memory.

gRPC tells the size of a message only once it has received it whole. But until we ask for a message, flow control
lets no more than `WINDOW_BYTES` of it in. So messages that may be large are asked for a few at a time.
"""

import asyncio
import time
from collections.abc import AsyncIterator

from grpc import aio

from reconiq.errors import InvalidInput
from reconiq.rpc.status import Busy

Context = aio.ServicerContext[bytes, bytes]
WINDOW_BYTES = 2 << 20
_MOST_ARRIVING_MIB = 384  # for calls of one message, and as much again for streams
_FEWEST_TURNS = 2
_MOST_HELD_MIB = 256  # of the messages being worked on, each of which is copied about three times
_SMALL_MESSAGE_BYTES = 2**17  # Smaller messages are bounded well enough by the number of calls.
# After this long a silent caller's turn passes to the next, though its message may still come. A stream is
# often silent, whereas the only message of a call is already on its way.
_STREAM_PATIENCE_S, _CALL_PATIENCE_S = 1.0, 20.0


class Inbox:
    """Used only from the server's event loop, so it needs no lock."""

    def __init__(self, max_message_mib: int) -> None:
        turns = max(_FEWEST_TURNS, _MOST_ARRIVING_MIB // max_message_mib)
        self._calls, self._streams = _Turns(turns, _CALL_PATIENCE_S), _Turns(turns, _STREAM_PATIENCE_S)
        self._held: dict[Context, int] = {}  # the size of each call's latest message, if it is large

    async def only(self, context: Context) -> bytes:
        """The message of a call that takes one."""
        if not isinstance(message := await self._calls.read(context), bytes):
            raise InvalidInput("the call ended without its request")
        return self._hold(context, message)

    async def each(self, context: Context) -> AsyncIterator[bytes]:
        """The messages of a stream, each read only when it is wanted, so that flow control slows a fast sender.

        The first takes a turn, as does each that follows a large one.
        """
        message = await self._streams.read(context)
        while isinstance(message, bytes):
            yield self._hold(context, message)
            large, message = len(message) > WINDOW_BYTES, None
            message = await (self._streams.read(context) if large else context.read())

    def release(self, context: Context) -> None:
        self._held.pop(context, None)

    def _hold(self, context: Context, message: bytes) -> bytes:
        """Count a message against the server's memory, until the call's next message or its end."""
        self._held.pop(context, None)
        if len(message) > _SMALL_MESSAGE_BYTES:
            if self._held and sum(self._held.values()) + len(message) > _MOST_HELD_MIB << 20:
                raise Busy(f"the server already has {_MOST_HELD_MIB} MiB of messages in hand; try again")
            self._held[context] = len(message)
        return message


class _Turns:
    """Lets `count` calls read at once, in order of arrival. It sets no timer unless a call has to wait."""

    def __init__(self, count: int, patience_s: float) -> None:
        self._count, self._patience_s = count, patience_s
        self._since: dict[Context, float] = {}  # when each turn began, the oldest first
        self._queue, self._freed = asyncio.Lock(), asyncio.Event()

    async def read(self, context: Context) -> object:
        if len(self._since) >= self._count or self._queue.locked():
            await self._wait()
        self._since[context] = time.monotonic()
        try:
            return await context.read()
        finally:
            self._since.pop(context, None)
            self._freed.set()

    async def _wait(self) -> None:
        async with self._queue:
            while len(self._since) >= self._count:
                oldest, since = next(iter(self._since.items()))
                self._freed.clear()
                try:
                    async with asyncio.timeout(since + self._patience_s - time.monotonic()):
                        await self._freed.wait()
                except TimeoutError:
                    self._since.pop(oldest, None)
