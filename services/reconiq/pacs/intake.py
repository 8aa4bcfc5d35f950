"""Passing each object that is sent to the node to the handler of its kind."""

from collections.abc import Callable
from contextlib import nullcontext
from datetime import timedelta

from reconiq.fleet.exams import IMAGES
from reconiq.fleet.store import ResultStore
from reconiq.pacs.arrivals import Arrivals
from reconiq.pacs.delivery import Delivery
from reconiq.pacs.handlers.base import Gateway
from reconiq.pacs.handlers.registry import handler_for
from reconiq.pacs.refusals import Refusals
from reconiq.pacs.spool import Spool


class Intake:
    """`receive` is the listener's `Sink`. A series is complete once no image has come for `quiet`.

    `check` is called before each object is read, and refuses it by raising `Unavailable`.
    """

    def __init__(
        self, store: ResultStore, spool: Spool, quiet: timedelta, check: Callable[[], None] = lambda: None
    ) -> None:
        self._check = check
        self._gateway = Gateway(store, spool, Arrivals(store.database, quiet))
        self._refusals = Refusals(store.database)

    def receive(self, delivery: Delivery) -> None:
        self._check()
        handler = handler_for(delivery.sop_class_uid)
        with self._refusals.noted() if handler.kind == IMAGES else nullcontext():
            handler.receive(delivery, self._gateway)
