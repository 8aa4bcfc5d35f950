"""The interface that every caller scores through, and its in-process form."""

from collections.abc import Sequence
from typing import Protocol

from reconiq.borrowed import Borrowed
from reconiq.cores import series_at_work
from reconiq.measures.common.scan import Scan
from reconiq.measures.scans import scan_of
from reconiq.report import Report, Task
from reconiq.room import room_for
from reconiq.volume import Volume


class Scorer(Protocol):
    """Scores in this process or over gRPC. Raises only `ReconiqError`s for bad input or an outage."""

    def score(
        self,
        volume: Volume,
        *,
        task: Task | None = None,
        reference: Volume | None = None,
        borrowed: Borrowed | None = None,
    ) -> Report: ...


class Assessor(Protocol):
    """Takes one family's measures, and reports only those. It is safe to call from many threads."""

    def assess(self, scan: Scan) -> Report: ...


class LocalScorer:
    def __init__(self, assessors: Sequence[Assessor]) -> None:
        self._assessors = assessors

    @series_at_work()
    def score(
        self,
        volume: Volume,
        *,
        task: Task | None = None,
        reference: Volume | None = None,
        borrowed: Borrowed | None = None,
    ) -> Report:
        with room_for(volume.rows, volume.columns):
            scan = scan_of(volume, task, reference, borrowed)
            try:
                return self._report(scan)
            finally:
                # Cached steps refer back to the scan, which would keep its pixels until the next collection.
                scan.cache.clear()

    def _report(self, scan: Scan) -> Report:
        volume = scan.volume
        report = Report(
            series_uid=volume.series_uid,
            modality=volume.modality,
            slices=len(scan.survey.indices),
            warnings=[*volume.warnings, *scan.survey.warnings],
            anatomy=scan.anatomy,
            modules=scan.modules,
        )
        for assessor in self._assessors:
            report = report.merged(assessor.assess(scan))
        return report.labelled(volume).concluded()
