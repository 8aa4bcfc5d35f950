"""The dose of a series and of an exam, as the store gives them."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from reconiq.dose.events import Event
from reconiq.fleet.result import Origin


class Source(StrEnum):
    REPORT = "report"
    HEADERS = "headers"  # of the images


@dataclass(frozen=True)
class SeriesDose:
    """The dose of one current CT result.

    source: None if neither a report nor the headers state a CTDIvol.
    event_uid, dlp_mgy_cm: those of its irradiation event, which all reconstructions of one scan share.
    diameter_mm: the patient's water-equivalent diameter.
    withheld: why there is no SSDE.
    """

    result_id: int
    source: Source | None
    event_uid: str | None
    ctdivol_mgy: float | None
    phantom_cm: int | None
    diameter_mm: float | None
    ssde_mgy: float | None
    dlp_mgy_cm: float | None
    withheld: str | None


@dataclass(frozen=True)
class ExamDose:
    """An exam and its dose. CTDIvol, its phantom, the diameter and SSDE are those of the exam's main scan.

    result_id: the result that best shows the main scan, if any does.
    dlp_mgy_cm: the total over the distinct events of its reports.
    least_dlp_mgy_cm: without a report, CTDIvol times the imaged length, which the true DLP exceeds.
    withheld: why a CT exam has no SSDE.
    events: without a report, the scans that the headers show.
    series: the dose of each current CT result, by its id.
    """

    study_uid: str
    acquired_at: datetime | None
    dated_at: datetime
    modality: str | None
    cohort: str
    scanner_id: int | None
    scanner: str | None
    protocol_id: int | None
    protocol: str | None
    result_id: int | None
    source: Source | None
    dlp_mgy_cm: float | None
    least_dlp_mgy_cm: float | None
    ctdivol_mgy: float | None
    phantom_cm: int | None
    diameter_mm: float | None
    ssde_mgy: float | None
    withheld: str | None
    events: list[Event]
    series: dict[int, SeriesDose]

    def summary(self) -> dict[str, Any]:
        """The fields named in `SUMMARY`, as plain data."""
        when = self.acquired_at and self.acquired_at.isoformat()
        return {name: getattr(self, name) for name in SUMMARY} | {"acquired_at": when}

    def to_json(self) -> dict[str, Any]:
        return self.summary() | {
            "events": [dict(vars(event)) for event in self.events],
            "series": [dict(vars(dose)) for dose in self.series.values()],
        }


SUMMARY = (
    *("study_uid", "acquired_at", "scanner", "protocol", "modality", "cohort", "source"),
    *("dlp_mgy_cm", "least_dlp_mgy_cm", "ctdivol_mgy", "phantom_cm", "diameter_mm", "ssde_mgy", "withheld"),
    "result_id",
)


@dataclass(frozen=True)
class DoseChange:
    """An exam's dose is new or has changed. `result_ids` are the current results whose own dose is or has."""

    study_uid: str
    result_ids: list[int]
    origin: Origin
