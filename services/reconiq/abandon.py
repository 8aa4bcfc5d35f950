"""Stopping work that nobody waits for any longer. A thread cannot be interrupted, so long loops ask."""

from contextvars import Context, ContextVar, copy_context
from typing import Protocol

from reconiq.errors import Unavailable


class Flag(Protocol):
    """A `threading.Event`, or anything else that can say whether it is set."""

    def is_set(self) -> bool: ...


_ABANDONED: ContextVar[Flag | None] = ContextVar("abandoned", default=None)


def until(abandoned: Flag) -> Context:
    """A copy of this context. Work that is run in it stops at its next check once `abandoned` is set."""
    context = copy_context()
    context.run(_ABANDONED.set, abandoned)
    return context


def stop_if_abandoned() -> None:
    """Raise `Unavailable` if the caller of this work has gone."""
    if (abandoned := _ABANDONED.get()) and abandoned.is_set():
        raise Unavailable("the call has ended")
