"""Sending reports to the PACS. The patient's tags are read from each report's cover in the spool."""

from datetime import timedelta
from functools import partial

import pydicom
import sqlalchemy as sa
from pydicom import Dataset
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from reconiq import logs
from reconiq.database.engine import upsert
from reconiq.errors import Unavailable
from reconiq.fleet.exams import KEY_JOINT, ExamSeries
from reconiq.fleet.outbox import Kind, Undeliverable, deliver
from reconiq.fleet.query import of_series
from reconiq.fleet.result import Result
from reconiq.fleet.store import ResultStore
from reconiq.fleet.tables import results
from reconiq.pacs.backlog import State
from reconiq.pacs.link import Link
from reconiq.pacs.peer import Peer
from reconiq.pacs.reports.cover import Cover
from reconiq.pacs.reports.identity import Edition
from reconiq.pacs.reports.keeping import NO_COVER, Covers
from reconiq.pacs.reports.settings import ReportSettings
from reconiq.pacs.reports.tables import issued_reports
from reconiq.pacs.spool import Spool
from reconiq.pacs.tables import series

log = logs.get_logger(__name__)

_CLASSES = (pydicom.uid.EnhancedSRStorage, pydicom.uid.SecondaryCaptureImageStorage)
# The results whose series is to be scored again. What has come since may correct the patient, so their reports wait.
_UNSETTLED = (
    sa.select(results.c.id)
    .join_from(series, results, results.c.study_uid == series.c.study_uid)
    .where(series.c.state.in_([State.WAITING, State.SCORING]))
    .where(series.c.series_uid == results.c.series_uid + KEY_JOINT + results.c.study_uid)
)
_DUPLICATE = 0x0111  # "Duplicate SOP Instance", which some archives answer when a report is sent again
_TIMEOUT_S = 30


class Reporter:
    def __init__(self, store: ResultStore, spool: Spool, settings: ReportSettings, ae_title: str) -> None:
        self._store = store
        self._covers = Covers(store.database, spool)
        self._peer = Peer.parse(settings.destination) if settings.destination else None
        self._summary_image = settings.summary_image
        self._patience = timedelta(days=settings.retry_days)
        self._tls = settings.tls()
        self._ae_title = ae_title
        self._unreachable = False

    def send_next(self) -> bool:
        """Returns whether a report was due. Raises `Unavailable` if it must be tried again."""
        return deliver(self._store.database, Kind.REPORT, self._send, self._patience, _UNSETTLED)

    def _send(self, result_id: int) -> None:
        result = self._store.get(result_id)
        if not result.current:  # The result that replaced it has a report of its own queued.
            return
        if self._peer is None:
            raise Undeliverable("reports.destination was unset")
        call = partial(
            self._peer.association,
            _CLASSES,
            calling_title=self._ae_title,
            timeout_s=_TIMEOUT_S,
            tls=self._tls,
        )
        if self._unreachable:  # During an outage, no report is built until the PACS answers again.
            with call():
                pass
        if self._covers.get(result.id) is None:
            self._covers.recover(ExamSeries(result.study_uid, result.series_uid))
        if (cover := self._covers.get(result.id)) is None:
            raise Undeliverable(NO_COVER)
        objects = self._objects(result, cover)
        self._unreachable = True
        with call() as link:
            self._unreachable = False
            self._issue(link, result, [each for each in objects if link.accepts(each.SOPClassUID)])
        log.info("report sent", result=result.id)

    def _objects(self, result: Result, cover: Cover) -> list[Dataset]:
        # These are imported here because highdicom takes a second to load, and many nodes send no reports.
        from reconiq.pacs.reports.structured import structured_report
        from reconiq.pacs.reports.summary import summary_image

        edition, predecessor = self._editions(result)
        objects = [structured_report(edition, cover, predecessor)]
        if self._summary_image:
            objects.append(summary_image(edition, cover.header(), self._store.thumbnail(result.id)))
        return objects

    def _issue(self, link: Link, result: Result, objects: list[Dataset]) -> None:
        # The report is recorded before it is sent, because the PACS may hold it even if its answer is lost.
        with self._store.database.write() as connection:
            connection.execute(
                upsert(connection, issued_reports).values(result_id=result.id).on_conflict_do_nothing()
            )
        for dataset in objects:
            status = link.send_c_store(dataset).get("Status")
            if status is None:
                raise Unavailable("the PACS broke off while a report was being sent")
            if code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING) and status != _DUPLICATE:
                raise Unavailable(f"the PACS refused {dataset.SOPClassUID.name} with status {status:04X}")

    def _editions(self, result: Result) -> tuple[Edition, Edition | None]:
        """This result's report, and the latest earlier one on its stack that the PACS may hold."""
        same = of_series(result.study_uid, result.series_uid), results.c.stack == result.stack
        issued = (
            sa.select(*results.c["id", "digest"]).join(issued_reports).where(*same, results.c.id < result.id)
        )
        with self._store.database.read() as connection:
            earlier = connection.execute(issued.order_by(results.c.id)).all()

        def edition(of: Result) -> Edition:
            return Edition(of, sum(row.id < of.id and row.digest == of.digest for row in earlier))

        return edition(result), edition(self._store.get(earlier[-1].id)) if earlier else None
