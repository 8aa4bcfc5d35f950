"""Irradiation events, and the dose reports that list them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from reconiq.volume import Acquisition

_ROUNDING = 0.01  # A report's total may differ from the sum of its rounded events by this share.


class EventKind(StrEnum):
    """The CT Acquisition Type of DICOM PS3.16 CID 10013."""

    LOCALIZER = "localizer"  # at a constant angle
    SPIRAL = "spiral"
    SEQUENCED = "sequenced"
    STATIONARY = (
        "stationary"  # the table stands still, as in bolus tracking, perfusion and one-rotation scans
    )
    FREE = "free"
    CONE_BEAM = "cone_beam"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Event:
    """One continuous irradiation. None is "not stated".

    uid: its Irradiation Event UID. A scan that is known only from the images' headers has none.
    kvp: None too if its two tubes ran at different voltages.
    phantom_cm: the diameter of the phantom that CTDIvol and DLP refer to.
    """

    uid: str | None
    kind: EventKind = EventKind.UNKNOWN
    protocol: str | None = None
    kvp: float | None = None
    length_mm: float | None = None
    ctdivol_mgy: float | None = None
    phantom_cm: int | None = None
    dlp_mgy_cm: float | None = None


@dataclass(frozen=True)
class DoseReport:
    """One CT radiation dose report. Its `acquisition` names the scanner and the protocol, and says when it began.

    total_dlp_mgy_cm: the total that the report itself states.
    written_at: when it was made, by the scanner's clock and in ISO 8601. It is empty if that is not stated.
    accession_number, marks: as in `ScoredSeries`. Neither is stored as it is.
    """

    study_uid: str
    series_uid: str
    instance_uid: str
    events: list[Event]
    acquisition: Acquisition = field(default_factory=Acquisition)
    total_dlp_mgy_cm: float | None = None
    written_at: str = ""
    accession_number: str | None = field(default=None, repr=False)
    marks: frozenset[str] = field(default=frozenset(), repr=False)


def distinct(reports: Iterable[Sequence[Event]]) -> list[Event]:
    """Each event of a study's reports once. They are given in order of writing, and the later one is believed."""
    return list({event.uid: event for events in reports for event in events}.values())


def total_dlp_mgy_cm(events: Sequence[Event], stated: float | None) -> float | None:
    """The DLP of a study, from its distinct events and the total that its latest report states.

    A continued study's report states only its own share, so the sum counts. The stated total counts where it is
    clearly larger, because it then covers events whose own report has not come, or whose DLP is left out.
    """
    known = [event.dlp_mgy_cm for event in events if event.dlp_mgy_cm is not None]
    total = round(math.fsum(known), 6)
    if stated is not None and stated > total * (1 + _ROUNDING):
        return stated
    # Many scanners state no dose for a localizer, and leave it out of their own total.
    has_gaps = any(event.dlp_mgy_cm is None and event.kind is not EventKind.LOCALIZER for event in events)
    return total if known and not (has_gaps and stated is None) else None


def main_scan(events: Sequence[Event]) -> Event | None:
    """The event that stands for an exam: the one with the largest DLP, and of equals the first.

    Bolus tracking irradiates one thin slab many times. Its CTDIvol is large and its DLP can be, so an event that
    is shorter than any diagnostic scan counts only if there is no other. A localizer never counts.
    """
    scans = [event for event in events if event.kind is not EventKind.LOCALIZER and event.ctdivol_mgy]
    return max(scans, key=lambda event: (not is_monitoring(event), event.dlp_mgy_cm or 0), default=None)


def is_monitoring(event: Event) -> bool:
    # The limit is our own choice: tracking uses a slab of 2 to 20 mm, and a perfusion or cardiac scan 40 mm or more.
    return event.kind is EventKind.STATIONARY and (event.length_mm or 0) < 30
