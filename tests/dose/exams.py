"""Made-up results and dose reports of study 1.1, which go into a store without any DICOM."""

from dataclasses import replace

from reconiq.dose.events import DoseReport, Event, EventKind
from reconiq.fleet.lending.standing import Place, Standing
from reconiq.fleet.result import ScoredSeries, Stack
from reconiq.report import Anatomy, Measure, Report
from tests.pacs.sending import SCANNER

KEY = b"0123456789abcdef"
SCOUT = Event("9.0", EventKind.LOCALIZER, "Topogram", 120, 500, 0.1, 32, 5.0)


def spiral(uid, ctdivol_mgy, length_mm=300, phantom_cm=32, kvp=120):
    dlp_mgy_cm = ctdivol_mgy * length_mm / 10
    return Event(uid, EventKind.SPIRAL, "Chest", kvp, length_mm, ctdivol_mgy, phantom_cm, dlp_mgy_cm)


def report(*events, number=1, study="1.1", total=None, written_at="", accession_number=None, **tags):
    made = replace(SCANNER, ctdivol_mgy=None, **tags)
    uids = f"{study}.500", f"{study}.500.{number}"
    return DoseReport(study, *uids, list(events), made, total, written_at, accession_number)


def series(number=1, *, study="1.1", events=(), size_mm=300, slices=60, anatomy=Anatomy.CHEST, **tags):
    """A stack of 5 mm slices."""
    measures = {"diameter_mm": Measure(size_mm, size_mm, size_mm)} if size_mm else {}
    scored = Report(modality=tags.pop("modality", "CT"), slices=slices, anatomy=anatomy, measures=measures)
    made = replace(SCANNER, **{"ctdi_phantom_cm": 32} | tags)
    place = Place(512, 512, (0.7, 0.7), 5, [5.0 * index for index in range(slices)], None)
    stack = Stack(scored, made, thickness_mm=5, standing=Standing(place, made), event_uids=frozenset(events))
    return ScoredSeries(f"{study}.{number}", [stack], slices, study_uid=study)


def keep(store, *arrivals):
    for each in arrivals:
        (store.save_dose if isinstance(each, DoseReport) else store.save)(each)
