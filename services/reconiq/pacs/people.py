"""The people whom the headers of a series name, so that their names can be kept out of what is stored.

Every file is searched, by the same parser that reads the text which is stored. A file that it cannot
parse therefore gives neither names nor text.
"""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field

from pydicom.charset import convert_encodings
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.multival import MultiValue
from pydicom.values import convert_PN, convert_text

from reconiq.errors import InvalidInput, LimitExceeded
from reconiq.reading import Blob
from reconiq.reading.dicom.header import Header, named_in, read_header
from reconiq.reading.dicom.tags import Tags
from reconiq.reading.found import BAD_INPUT
from reconiq.reading.limits import DEFAULT_LIMITS, Limits
from reconiq.reading.walk import HEAD_BYTES

_KEYWORDS = {
    "patients": ("PatientName", "OtherPatientNames", "PatientBirthName"),
    "numbers": ("PatientID", "OtherPatientIDs", "AccessionNumber"),
    "births": ("PatientBirthDate",),
}
_KINDS = {keyword_dict[keyword]: kind for kind, keywords in _KEYWORDS.items() for keyword in keywords}
_CHARACTER_SET = keyword_dict["SpecificCharacterSet"]
# Names are listed by tag as well as found by their VR, because implicit VR does not state it.
_NAMES = {tag for tag in keyword_dict.values() if dictionary_VR(tag) == "PN"}
_WANTED = frozenset({*_KINDS, *_NAMES, _CHARACTER_SET})
_LONGEST = 256
_MOST = 128  # of each kind, since every value becomes several patterns
_MOST_CHARACTER_SETS = 8  # in one file, since every value is read in each


@dataclass(repr=False)
class People:
    """others: staff, relatives and anyone else with a name. complete: False if some may be missing."""

    patients: set[str] = field(default_factory=set)
    others: set[str] = field(default_factory=set)
    numbers: set[str] = field(default_factory=set)
    births: set[str] = field(default_factory=set)
    accession_number: str | None = None
    complete: bool = True

    def learn(self, elements: frozenset[tuple[int, bytes]]) -> None:
        """Add those whom one file names, given the tag and stored value of its identifying elements."""
        # An item of a sequence may have its own character set, so each value is read in all that are stated.
        character_sets = {value for tag, value in elements if tag == _CHARACTER_SET} or {b""}
        if len(character_sets) > _MOST_CHARACTER_SETS:
            self.complete = False
            return
        for tag, value in elements:
            if tag != _CHARACTER_SET:
                kind = _KINDS.get(tag, "others")
                for character_set in character_sets:
                    self._add(
                        getattr(self, kind), value, character_set, is_name=kind in ("patients", "others")
                    )

    def _add(self, known: set[str], stored: bytes, character_set: bytes, *, is_name: bool) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):  # pydicom's warnings would quote the value
                names = character_set.decode("ascii", "replace").strip(" \0").upper().split("\\")
                encodings = convert_encodings([name.strip() for name in names])
                value = (convert_PN if is_name else convert_text)(stored, encodings)
                texts = [str(item).strip() for item in (value if isinstance(value, MultiValue) else [value])]
        except (LookupError, ValueError):
            self.complete = False
            return
        for text in filter(None, texts):
            if len(known) < _MOST:
                known.add(text[:_LONGEST])
            self.complete &= text[:_LONGEST] in known


class Census:
    """Learns whom a series' files name while their headers are being read, so that each is parsed only once."""

    def __init__(self) -> None:
        self._people = People()
        self._searched: set[Blob] = set()
        self._learned: set[frozenset[tuple[int, bytes]]] = set()  # Files mostly name the same people.
        self.first_tags = Tags()  # of the first file that could be read

    def read_header(self, blob: Blob, head: bytes, limits: Limits) -> Header:
        try:
            header = self._search(blob, head, limits, reading=True)
        except BAD_INPUT:  # What has stopped one of the two jobs need not stop the other.
            header = read_header(blob, head, limits)
        self.first_tags = self.first_tags or header.tags
        return header

    def people_in(self, blobs: Iterable[Blob]) -> People:
        """Everyone whom these files name. Those that `read_header` has not searched are searched now."""
        for blob in blobs:
            try:
                if blob not in self._searched:
                    self._search(blob, blob.read(0, HEAD_BYTES), DEFAULT_LIMITS, reading=False)
            except InvalidInput:
                continue
            except (
                LimitExceeded
            ):  # The search goes deeper than the reader, which may still take this file's text.
                self._people.complete = False
        self._people.complete &= bool(self._learned)
        return self._people

    def _search(self, blob: Blob, head: bytes, limits: Limits, *, reading: bool) -> Header:
        header, elements = named_in(blob, head, limits, _WANTED, reading=reading)
        people = self._people
        people.accession_number = people.accession_number or header.tags.text("AccessionNumber")
        if elements not in self._learned:
            self._learned.add(elements)
            people.learn(elements)
        self._searched.add(blob)
        return header


def people_in(blobs: Iterable[Blob]) -> People:
    return Census().people_in(blobs)
