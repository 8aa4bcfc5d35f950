"""Images with a large matrix take turns, so that all the work of one process fits its memory.

The memory that scoring needs follows the area of a slice, and hardly the number of slices.
"""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from reconiq.abandon import stop_if_abandoned

_SMALL_SIDE = 1024  # Up to this size nothing waits, since a series on every core fits.
_ROOM_PIXELS = 4096**2  # This is room for one series of 4096², or four of 2048².
_CHECK_S = 0.1  # A waiting series looks this often whether its caller has gone.
_changed = threading.Condition()
_waiting: deque[object] = deque()
_taken: list[int] = []


def needs_room(rows: int, columns: int) -> bool:
    return max(rows, columns) > _SMALL_SIDE


@contextmanager
def room_for(rows: int, columns: int) -> Iterator[None]:
    """Wait, in order of arrival, until there is room to work on slices of this size. Do not nest it."""
    if not needs_room(rows, columns):
        yield
        return
    pixels, ticket = min(max(rows, columns) ** 2, _ROOM_PIXELS), object()
    with _changed:
        _waiting.append(ticket)
        try:
            while _waiting[0] is not ticket or sum(_taken) + pixels > _ROOM_PIXELS:
                _changed.wait(_CHECK_S)
                stop_if_abandoned()
            _taken.append(pixels)
        finally:
            _waiting.remove(ticket)
            _changed.notify_all()
    try:
        yield
    finally:
        with _changed:
            _taken.remove(pixels)
            _changed.notify_all()
