"""What a handler must do, and what it is given to do it with."""

import os
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO

from reconiq.errors import InvalidInput
from reconiq.fleet.exams import KEY_JOINT, ExamSeries
from reconiq.fleet.store import ResultStore
from reconiq.pacs.arrivals import Arrivals
from reconiq.pacs.delivery import LONGEST_UID, Delivery
from reconiq.pacs.spool import Spool
from reconiq.reading import Blob, Routing, routing


@dataclass(frozen=True)
class Gateway:
    """What a handler may use for an object that comes by C-STORE."""

    store: ResultStore
    spool: Spool
    arrivals: Arrivals

    @contextmanager
    def incoming(self, delivery: Delivery) -> Iterator[tuple[Routing, BinaryIO]]:
        """The object's UIDs and its scratch file, which is deleted afterwards unless it is `put` in the spool."""
        with self.spool.incoming(delivery.content) as file:
            yield routing(blob_of(file)), file


def blob_of(file: BinaryIO) -> Blob:
    return Blob(
        "", os.fstat(file.fileno()).st_size, lambda offset, size: os.pread(file.fileno(), size, offset)
    )


@dataclass(frozen=True)
class Ingestion:
    """What a handler may use for a file that `reconiq ingest` finds on disk or fetches from a PACS."""

    store: ResultStore
    notes: Counter[str]
    """How many files met each fate, in words that follow "3 files" in the command's last line."""
    to_score: dict[ExamSeries, dict[str, Blob]] = field(default_factory=lambda: defaultdict(dict))
    """Files by series and then by instance UID. They are scored once every file has been seen."""


class Handler(ABC):
    """Takes one kind of DICOM object, by either route. It is called from many threads, and holds no state.

    The same object may come any number of times. A handler that stores what it reads calls
    `exams.enter(connection, self.series_of(route))` in the same transaction, which gives it an exam to
    refer to. It raises `InvalidInput` to refuse an object, and `Unavailable` to have it sent again.
    """

    kind: str
    """The name under which an exam lists series of this kind. It is stored, so it must never change."""
    sop_classes: frozenset[str] = frozenset()
    modalities: frozenset[str] = frozenset()
    """The values of Modality (0008,0060) for which a backfill fetches a series from the PACS."""

    @abstractmethod
    def receive(self, delivery: Delivery, gateway: Gateway) -> None:
        """Take an object from the network. Whatever is kept of it must be on disk when this returns."""

    @abstractmethod
    def ingest(self, route: Routing, file: Blob, ingestion: Ingestion) -> None:
        """Take a file of a backfill. The file stays where it is."""

    def series_of(self, route: Routing) -> ExamSeries:
        if route.series_uid is None or len(route.series_uid) > LONGEST_UID or KEY_JOINT in route.series_uid:
            raise InvalidInput("the object has no usable Series Instance UID")
        return ExamSeries(route.study_uid, route.series_uid, self.kind)
