"""A quicker start for commands. A library must not do this to its caller's process."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def starting() -> Iterator[None]:
    """Imports make no garbage, yet searching them for it, now and later, is a seventh of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
