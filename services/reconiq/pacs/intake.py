"""What becomes of an object that is sent to us: CT and MR go to the spool, the rest is counted."""

import os
from collections import deque
from datetime import timedelta

from pydicom import uid

from reconiq.database.engine import Database
from reconiq.errors import InvalidInput
from reconiq.pacs.arrivals import Arrivals
from reconiq.pacs.association import Delivery
from reconiq.pacs.backlog import Backlog
from reconiq.pacs.spool import Spool
from reconiq.reading import Blob, Routing, routing

KEPT_CLASSES = frozenset(
    {
        uid.CTImageStorage,
        uid.EnhancedCTImageStorage,
        uid.LegacyConvertedEnhancedCTImageStorage,
        uid.MRImageStorage,
        uid.EnhancedMRImageStorage,
        uid.LegacyConvertedEnhancedMRImageStorage,
    }
)
_LONGEST_UID = 128  # twice the standard's, which some anonymisers overrun


class Intake:
    """A `Sink`. When `receive` returns, the image and the debt of scoring it are both on disk."""

    def __init__(self, database: Database, spool: Spool, quiet: timedelta) -> None:
        self._spool = spool
        self._arrivals = Arrivals(database, quiet)
        self._backlog = Backlog(database)

    def receive(self, delivery: Delivery) -> None:
        if delivery.sop_class_uid not in KEPT_CLASSES:
            deque(delivery.content, maxlen=0)
            self._arrivals.other_object(_kind(delivery.sop_class_uid))
            return
        with self._spool.incoming(delivery.content) as file:
            route = routing(Blob("", file.tell(), lambda offset, size: os.pread(file.fileno(), size, offset)))
            series_uid, instance_uid = series_of(route), route.sop_instance_uid or delivery.sop_instance_uid
            if not instance_uid:
                raise InvalidInput("the image has no SOP Instance UID")
            if not self._spool.put(series_uid, instance_uid, file) and self._is_troubled(series_uid):
                self._spool.put(series_uid, instance_uid, file, replace=True)
        self._arrivals.image(series_uid, delivery.sender)

    def _is_troubled(self, series_uid: str) -> bool:
        """A resend is ignored, unless it may be the cure for a damaged first copy."""
        entry = self._backlog.entry(series_uid)
        return entry is not None and entry.reason is not None


def series_of(route: Routing) -> str:
    if route.series_uid is None or len(route.series_uid) > _LONGEST_UID:
        raise InvalidInput("the image has no usable Series Instance UID")
    return route.series_uid


def _kind(sop_class_uid: str) -> str:
    """From the standard's own list, so that no sender can mint labels without end."""
    name = uid.UID(sop_class_uid, validation_mode=0).name
    return "Private or unknown" if name == sop_class_uid else name.removesuffix(" Storage")
