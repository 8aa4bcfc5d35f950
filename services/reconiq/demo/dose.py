"""The demo's dose reports and limits. Every number here is invented, and none is fit for a real site."""

from collections.abc import Iterator

from pydicom import Dataset

from reconiq.dose.events import Event, EventKind
from reconiq.fleet.limits.levels import Band, Limit
from reconiq.synthetic.dicom import datasets
from reconiq.synthetic.dose_report import dose_report
from reconiq.volume import Volume

_SCANNED_MM = 340.0  # The demo sends only a few slices of each chest.
_UNREPORTED = 10  # One exam in this many has no report, so that its dose comes from the headers.
_LOCALIZER = Event(
    None, EventKind.LOCALIZER, kvp=120, length_mm=500, ctdivol_mgy=0.1, phantom_cm=32, dlp_mgy_cm=5
)

_CHEST = {
    Band(None, 240): {"ctdivol_mgy": 8, "dlp_mgy_cm": 280, "dprime": 2.1},
    Band(240, None): {"ctdivol_mgy": 10, "dlp_mgy_cm": 350, "dprime": 1.9},
}
LIMITS = {
    name: [Limit(None, name, band, values, phantom_cm=32) for band, values in _CHEST.items()]
    for name in ("Chest routine", "Chest follow-up")
}


def objects_of(scan: Volume, number: int) -> Iterator[Dataset]:
    """What a PACS would send of the exam with this number: its images and, for most CT exams, a dose report."""
    images = list(datasets(scan, AccessionNumber=f"DEMO{number}"))
    yield from images
    made = scan.acquisition
    if made.ctdivol_mgy and number % _UNREPORTED:
        spiral = Event(
            None,
            EventKind.SPIRAL,
            protocol=made.protocol,
            kvp=made.kvp,
            length_mm=_SCANNED_MM,
            ctdivol_mgy=made.ctdivol_mgy,
            phantom_cm=made.ctdi_phantom_cm,
            dlp_mgy_cm=round(made.ctdivol_mgy * _SCANNED_MM / 10, 1),
        )
        yield dose_report(images[0], [_LOCALIZER, spiral])
