"""Reading a CT radiation dose report (DICOM PS3.16, TID 10011 to 10013) with pydicom.

Items are found by their concept codes, at any depth within their event. Real reports break the templates in
small ways, and highdicom's stricter reader refuses several of them.
"""

import hashlib
import io
import warnings
from collections import Counter, defaultdict
from dataclasses import replace

import pydicom
from pydicom import Dataset

from reconiq.acquisition.dose import ctdi_phantom_cm
from reconiq.dose.events import DoseReport, Event, EventKind, main_scan
from reconiq.errors import InvalidInput, LimitExceeded, ReconiqError
from reconiq.reading.blob import Blob
from reconiq.reading.dicom.acquisition import acquisition_of, moment
from reconiq.reading.dicom.header import excerpt_of, named_in, read_header
from reconiq.reading.dicom.tags import Tags
from reconiq.reading.limits import DEFAULT_LIMITS, MIB
from reconiq.reading.walk import HEAD_BYTES

LARGEST_MIB = 8  # our own choice; an event takes 3 to 9 kB, and a CT-guided biopsy may have a few hundred

_CONCEPT_NAME = frozenset({0x0040A043})
_TITLE = b"113701"  # X-Ray Radiation Dose Report
# The concepts of the coding scheme DCM that are read.
_STARTED, _ACCUMULATED, _TOTAL_DLP, _EVENT = "113809", "113811", "113813", "113819"
_EVENT_UID, _KIND, _PROTOCOL, _KVP, _LENGTH = "113769", "113820", "125203", "113733", "113825"
_CTDIVOL, _PHANTOM, _DLP = "113830", "113835", "113838"
_KINDS = {
    "113804": EventKind.SEQUENCED,
    "113805": EventKind.LOCALIZER,
    "113806": EventKind.STATIONARY,
    "113807": EventKind.FREE,
    "P5-08001": EventKind.SPIRAL,  # SNOMED's older code, which most scanners still write
    "116152004": EventKind.SPIRAL,
    "702569007": EventKind.CONE_BEAM,
    "R-FB8F1": EventKind.CONE_BEAM,
}
# Each unit in lower case and without punctuation, since vendors write both "mGy.cm" and "mGycm".
_MGY = {"mgy": 1.0, "gy": 1e3, "cgy": 10.0, "ugy": 1e-3}
_MGY_CM = {f"{name}cm": factor for name, factor in _MGY.items()}
_MM = {"mm": 1.0, "cm": 10.0}

Items = dict[str, list[Dataset]]
"""Content items by the code of their concept."""


def read_dose_report(file: Blob) -> DoseReport | None:
    """The report in a structured report's file, or None if it is no CT dose report. Its text may name the patient.

    Raises `InvalidInput` or `LimitExceeded`.
    """
    head = file.read(0, HEAD_BYTES)
    if _TITLE not in excerpt_of(file, head, DEFAULT_LIMITS, _CONCEPT_NAME).content:
        return None
    # A deflated file's size is known only by inflating it.
    header, largest = read_header(file, head, DEFAULT_LIMITS), LARGEST_MIB * MIB
    if file.size > largest or len(header.blob.read(0, min(header.blob.size, largest + 1))) > largest:
        raise LimitExceeded(f"the dose report is over the limit of {LARGEST_MIB} MiB")
    # This search walks every sequence, and so refuses one that is cut short or nested too deeply. pydicom would
    # return the events before the cut as if they were all.
    named_in(file, head, DEFAULT_LIMITS, frozenset())
    try:
        with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote values.
            return _report(pydicom.dcmread(io.BytesIO(file.read(0, file.size)), force=True), header.tags)
    except ReconiqError:
        raise
    except Exception as error:  # pydicom's errors share no base class.
        raise InvalidInput("the dose report's content is damaged") from error


def _report(document: Dataset, tags: Tags) -> DoseReport | None:
    if "ContentSequence" not in document:
        raise InvalidInput("the dose report has no content, and may be cut short")
    top = _items(document, deep=False)
    if not (top[_EVENT] or top[_ACCUMULATED]):  # Radiography and fluoroscopy use the same title.
        return None
    study_uid, series_uid, instance_uid = (tags.uid(f"{of}InstanceUID") for of in ("Study", "Series", "SOP"))
    if not (study_uid and series_uid and instance_uid):
        raise InvalidInput("the dose report lacks its Study, Series or SOP Instance UID")
    events = _told_apart([_event(_items(container)) for container in top[_EVENT]])
    totals = [item for container in top[_ACCUMULATED] for item in _items(container, deep=False)[_TOTAL_DLP]]
    made, scan = acquisition_of(tags), main_scan(events)
    times = Tags(
        StartDateTime=b"".join(_raw(item, "DateTime") for item in top[_STARTED][:1]),
        ContentDate=_raw(document, "ContentDate"),
        ContentTime=_raw(document, "ContentTime"),
    )
    made = replace(
        made,
        protocol=made.protocol or (scan.protocol if scan else None),
        description=None,
        acquired_at=moment(times, "Start") or moment(tags, "Study") or made.acquired_at,
    )
    total, written_at = _number(totals, _MGY_CM, "total DLP"), moment(times, "Content") or ""
    return DoseReport(study_uid, series_uid, instance_uid, events, made, total, written_at)


def _event(items: Items) -> Event:
    voltages = {_value(item) for item in items[_KVP]}
    phantom = Tags(CTDIPhantomTypeCodeSequence="\\".join(_coded(items[_PHANTOM])).encode())
    protocol = next((str(item.get("TextValue") or "") for item in items[_PROTOCOL]), "")
    return Event(
        uid=Tags(UID=b"".join(_raw(item, "UID") for item in items[_EVENT_UID][:1])).uid("UID"),
        kind=_KINDS.get(_coded(items[_KIND])[0], EventKind.UNKNOWN),
        protocol=" ".join(protocol[:256].split()) or None,
        kvp=(voltages.pop() or None) if len(voltages) == 1 else None,
        length_mm=_number(items[_LENGTH], _MM),
        ctdivol_mgy=_number(items[_CTDIVOL], _MGY, "CTDIvol"),
        phantom_cm=ctdi_phantom_cm(phantom),
        dlp_mgy_cm=_number(items[_DLP], _MGY_CM, "DLP"),
    )


def _told_apart(events: list[Event]) -> list[Event]:
    """Give a UID of its own to each event that has none, or that shares one with a different event of the report.

    It follows from what the event says and how many like it came before, so a repeated report gives the same one.
    """
    first: dict[str | None, Event] = {}
    alike = Counter[Event]()
    named = []
    for event in events:
        alike[event] += 1
        if event.uid is None or first.setdefault(event.uid, event) != event:
            facts = repr((replace(event, protocol=None), 1 if event.uid else alike[event]))
            event = replace(event, uid=f"2.25.{int.from_bytes(hashlib.sha256(facts.encode()).digest()[:16])}")
        named.append(event)
    return named


def _items(container: Dataset, *, deep: bool = True) -> Items:
    found: Items = defaultdict(list)
    for item in container.get("ContentSequence") or ():
        for name in (item.get("ConceptNameCodeSequence") or ())[:1]:
            if _text(name, "CodingSchemeDesignator") == "DCM":
                found[_text(name, "CodeValue")].append(item)
        if deep:
            for code, inner in _items(item).items():
                found[code] += inner
    return found


def _coded(items: list[Dataset]) -> tuple[str, str]:
    """The code and the meaning of the first item's value, which are empty if it has none."""
    codes = (code for item in items for code in item.get("ConceptCodeSequence") or ())
    return next(((_text(code, "CodeValue"), _text(code, "CodeMeaning")) for code in codes), ("", ""))


def _number(items: list[Dataset], units: dict[str, float], vital_as: str | None = None) -> float | None:
    """The first item's value in our unit. One that is `vital_as` a named dose must be readable if it is there."""
    measured = next((each for item in items for each in item.get("MeasuredValueSequence") or ()), None)
    if measured is None or not _text(measured, "NumericValue"):
        return None
    unit = "".join(_text(code, "CodeValue") for code in measured.get("MeasurementUnitsCodeSequence") or ())
    value = Tags(NumericValue=_raw(measured, "NumericValue")).number("NumericValue")
    factor = units.get("".join(filter(str.isalnum, unit.lower())))
    if value is not None and value >= 0 and factor:
        return round(value * factor, 9)
    if vital_as:
        fault = "is not a number of zero or more" if factor else "is in an unknown unit"
        raise InvalidInput(f"the dose report's {vital_as} {fault}")
    return None


def _value(item: Dataset) -> float | None:
    return _number([item], {"kv": 1.0})


def _text(item: Dataset, keyword: str) -> str:
    return _raw(item, keyword).decode("ascii", "replace").strip(" \0")


def _raw(item: Dataset, keyword: str) -> bytes:
    """A value as it is stored, since pydicom refuses a decimal comma and its errors would quote the value."""
    element = item.get_item(keyword)
    return element.value if element and isinstance(element.value, bytes) else b""
