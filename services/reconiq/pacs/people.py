"""Whom the headers of a series name.

pydicom takes longer over a header than scoring may take over its slice. So every header's bytes are
searched for the elements that identify someone, and a file is parsed only if those are new.
"""

import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from pydicom import DataElement, Dataset, dcmread
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.dataelem import RawDataElement
from pydicom.multival import MultiValue

from reconiq.reading import Blob
from reconiq.reading.dicom.header import read_header
from reconiq.reading.found import BAD_INPUT
from reconiq.reading.limits import DEFAULT_LIMITS
from reconiq.reading.walk import HEAD_BYTES

_KINDS = {
    **dict.fromkeys(("PatientName", "OtherPatientNames", "PatientBirthName"), "patients"),
    **dict.fromkeys(("PatientID", "OtherPatientIDs", "AccessionNumber"), "numbers"),
    "PatientBirthDate": "births",
}
_TAGS = {tag for keyword, tag in keyword_dict.items() if keyword in _KINDS or dictionary_VR(tag) == "PN"}
_LITTLE_ENDIAN_TAGS = [re.escape(struct.pack("<HH", *divmod(tag, 0x10000))) for tag in sorted(_TAGS)]
_PRIVATE_NAME = rb"PN(?=[\s\S]\x00)"  # its VR, before a short length
_MARK = re.compile(b"|".join([*_LITTLE_ENDIAN_TAGS, _PRIVATE_NAME]))
# It follows the patient's tags, so without it they were not absent but misread, as in the wrong byte order.
_WITNESS = "SeriesInstanceUID"
_LONGEST = 256
_MOST = 128  # of each kind, since every value becomes several patterns


@dataclass(repr=False)
class People:
    """others: staff, relatives and anyone else with a name. complete: False if some may be missing."""

    patients: set[str] = field(default_factory=set)
    others: set[str] = field(default_factory=set)
    numbers: set[str] = field(default_factory=set)
    births: set[str] = field(default_factory=set)
    accession_number: str | None = None
    complete: bool = True

    def learn(self, blob: Blob) -> bool:
        """Add those whom one file names, and return whether it could be parsed."""
        with suppress(Exception):  # pydicom's errors share no base class
            stream = blob.open()
            stream.raw.name = ""  # type: ignore[attr-defined]  # pydicom asks a buffered stream for one
            tags = dcmread(stream, stop_before_pixels=True, force=True)
            if _WITNESS in tags:
                for element in _identifying(tags):
                    self._add(getattr(self, _KINDS.get(element.keyword, "others")), _texts(element.value))
                stated = _texts(tags.get("AccessionNumber"))
                self.accession_number = self.accession_number or next(iter(stated), None)
                return True
        return False

    def _add(self, known: set[str], values: list[str]) -> None:
        for value in values:
            if len(known) < _MOST:
                known.add(value)
            self.complete &= value in known


def people_in(blobs: Iterable[Blob]) -> People:
    people = People()
    learned: dict[object, bool] = {}
    for blob in blobs:
        with suppress(*BAD_INPUT):  # no text is taken from such a file
            if not learned.get(key := _identifying_bytes(blob) or blob):
                learned[key] = people.learn(blob)
    people.complete &= bool(learned) and all(learned.values())
    return people


def _identifying_bytes(blob: Blob) -> tuple[bytes, ...] | None:
    """Equal for files that name the same people. None for big-endian files, which are rare."""
    head = blob.read(0, HEAD_BYTES)
    header = read_header(blob, head, DEFAULT_LIMITS)
    if header.big_endian:
        return None
    end = header.pixels[0] if header.pixels else header.blob.size
    data = head[:end] if header.blob is blob and end <= len(head) else header.blob.read(0, end)
    elements = []
    for mark in _MARK.finditer(data):
        at = mark.end() - (6 if mark[0] == b"PN" else 4)
        vr = data[at + 4 : at + 6]
        length_at = at + (8 if vr == b"UN" else 6 if vr.isalpha() else 4)
        # Twelve bytes is the longest that an element's tag, VR and length can be.
        elements.append(data[at : at + 12 + int.from_bytes(data[length_at : length_at + 2], "little")])
    return tuple(elements)


def _identifying(tags: Dataset) -> Iterator[DataElement]:
    """At any depth. A sequence that is still in bytes is opened only if it may hold one."""
    for element in tags.elements():
        if element.tag in _TAGS or element.VR == "PN":
            yield tags[element.tag]
        elif element.VR in ("SQ", "UN", None) and _may_identify(element):
            with suppress(Exception):  # a maker's damaged sequence must not cost the series its protocol
                for item in tags[element.tag].value if tags[element.tag].VR == "SQ" else ():
                    yield from _identifying(item)


def _may_identify(element: DataElement | RawDataElement) -> bool:
    if isinstance(element, RawDataElement) and element.is_little_endian:
        return bool(_MARK.search(element.value or b""))
    return True


def _texts(value: object) -> list[str]:
    items = value if isinstance(value, MultiValue) else [value]
    return [text[:_LONGEST] for item in items if item and (text := str(item).strip())]
