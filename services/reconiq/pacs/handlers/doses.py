"""CT dose reports, which are read at once. Only their numbers are kept, and the object never enters the spool."""

from dataclasses import replace

from pydicom import uid

from reconiq.dose.events import DoseReport
from reconiq.fleet.exams import DOSE
from reconiq.fleet.result import Origin, Stack
from reconiq.pacs.delivery import Delivery
from reconiq.pacs.handlers.base import Gateway, Handler, Ingestion, blob_of
from reconiq.pacs.handlers.others import Others
from reconiq.pacs.privacy import Identifiers
from reconiq.reading import Blob, Routing
from reconiq.reading.dicom.dose_report import read_dose_report
from reconiq.report import Report
from reconiq.volume import Acquisition


class DoseReports(Handler):
    """Older GE scanners write theirs as Enhanced SR. Any other object of these classes is counted and dropped."""

    kind = DOSE
    sop_classes = frozenset({uid.XRayRadiationDoseSRStorage, uid.EnhancedSRStorage})
    modalities = frozenset({"SR"})

    def receive(self, delivery: Delivery, gateway: Gateway) -> None:
        with gateway.incoming(delivery) as (route, file):
            report = self._read(route, blob_of(file))
        if report:
            gateway.store.save_dose(report, Origin.RECEIVED)
        else:
            Others().receive(delivery, gateway)

    def ingest(self, route: Routing, file: Blob, ingestion: Ingestion) -> None:
        if report := self._read(route, file):
            is_new = ingestion.store.save_dose(report, Origin.BACKFILL)
            ingestion.notes["read as dose reports" if is_new else "already known as dose reports"] += 1
        else:
            Others().ingest(route, file, ingestion)

    def _read(self, route: Routing, file: Blob) -> DoseReport | None:
        """The report without the identifiers that its own tags hold, which are removed as they are from images."""
        if (report := read_dose_report(file)) is None:
            return None
        identifiers = Identifiers.read([file])

        def scrubbed(acquisition: Acquisition) -> Acquisition:
            return identifiers.scrubbed(Stack(Report(), acquisition)).acquisition

        typed = {event.protocol for event in report.events}
        protocols = {text: scrubbed(Acquisition(protocol=text)).protocol for text in typed}
        return replace(
            report,
            series_uid=self.series_of(route).series_uid,
            events=[replace(event, protocol=protocols[event.protocol]) for event in report.events],
            acquisition=scrubbed(report.acquisition),
            accession_number=identifiers.accession_number,
            marks=identifiers.marks,
        )
