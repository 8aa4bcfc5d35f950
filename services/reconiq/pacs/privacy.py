"""Keeping a patient's identifiers out of the header text that is stored.

Operators do type names and numbers into descriptions and protocol names.
"""

import calendar
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pydicom
from pydicom.multival import MultiValue

from reconiq.fleet.result import Stack
from reconiq.reading import Blob

REMOVED = "[removed]"
_NAMES = ("PatientName", "OtherPatientNames", "PatientBirthName")
_NUMBERS = ("PatientID", "OtherPatientIDs", "AccessionNumber")
_OTHER_IDS = "OtherPatientIDsSequence"
_BIRTH = "PatientBirthDate"
# It follows the patient's tags, so without it they were not absent but misread, as in the wrong byte order.
_WITNESS = "SeriesInstanceUID"
_READ = (*_NAMES, *_NUMBERS, _OTHER_IDS, _BIRTH, _WITNESS)
_TYPED_FIELDS = ("protocol", "description", "contrast_agent", "body_part")
_SHORTEST = 3  # an ID of "1" or "CT" identifies nobody, and would maul every description
_UNMISTAKABLE = 6  # this long, an ID or a name is removed even from the middle of a word

# Phantoms and study subjects are named after these, and a few people are. They are protocol words first:
# removing them would blend protocols, and "[removed] routine" would say more of Ms Head than the original.
_VOCABULARY = re.compile(
    r"head|brain|neck|chest|thorax|lung|heart|cardiac|abdomen|liver|pancreas|pelvis|spine|hand|foot|knee|body"
    r"|bone|soft|sharp|low|dose|routine|contrast|stroke|perfusion|pet|mri|phantom|water|test|\d+",
    re.IGNORECASE,
)


@dataclass(frozen=True, repr=False)
class Identifiers:
    """Held in memory only, for as long as a series is being scored."""

    accession_number: str | None = None
    whole: list[str] = field(default_factory=list)  # patterns of IDs and of full names
    parts: list[str] = field(default_factory=list)  # patterns of single names

    @classmethod
    def read(cls, blobs: Iterable[Blob]) -> Self:
        """From the first of a series' files that can be read."""
        for blob in blobs:
            with suppress(Exception):  # pydicom's errors share no base class
                stream = blob.open()
                stream.raw.name = ""  # type: ignore[attr-defined]  # pydicom asks a buffered stream for one
                tags = pydicom.dcmread(stream, stop_before_pixels=True, force=True, specific_tags=[*_READ])
                if _WITNESS in tags:
                    return cls._of(tags)
        return cls(parts=[".+"])  # with no telling what to look for, nothing typed is kept

    @classmethod
    def _of(cls, tags: pydicom.Dataset) -> Self:
        groups = [group for name in _values(tags, _NAMES) for group in name.split("=")]
        holders = [tags, *(tags.get(_OTHER_IDS) or [])[:64]]
        numbers = [
            number for each in holders for number in _values(each, _NUMBERS) if len(number) >= _SHORTEST
        ]
        births = _values(tags, [_BIRTH])
        accession_number = next(iter(_values(tags, ["AccessionNumber"])), None)
        names = [re.findall(r"[^\W_]+", group) for group in groups]
        numbers = [number for number in numbers if number.isdecimal() or _is_telling(number)]
        whole = [re.escape(n) if len(n) >= _UNMISTAKABLE else _word(re.escape(n)) for n in numbers]
        # An ID is often typed without its letters and leading zeros.
        whole += [digits for number in numbers for digits in re.findall(r"[1-9]\d{4,}", number)]
        whole += [pattern for birth in births for pattern in _dates(birth)]
        orders = [order for words in names for order in _orders(words) if _is_telling("".join(order))]
        whole += [_name(order) for order in orders]
        parts = [_name([word]) for words in names for word in words if _is_telling(word)]
        return cls(accession_number, whole, parts)

    def scrubbed(self, stack: Stack) -> Stack:
        """Single names go only from what operators type: a patient may share one with the hospital."""
        fields: dict[str, Any] = {
            name: self._cleaned(value, self.whole + self.parts * (name in _TYPED_FIELDS))
            for name, value in vars(stack.acquisition).items()
            if isinstance(value, str) and name != "acquired_at"
        }
        report = stack.report
        return replace(
            stack,
            label=self.text(stack.label),
            acquisition=replace(
                stack.acquisition, image_type=tuple(map(self.text, stack.acquisition.image_type)), **fields
            ),
            report=replace(
                report,
                modality=report.modality and self.text(report.modality),
                reason=report.reason and self.text(report.reason),
                warnings=[*map(self.text, report.warnings)],
                unmeasured={name: self.text(reason) for name, reason in report.unmeasured.items()},
            ),
        )

    def text(self, text: str) -> str:
        return self._cleaned(text, self.whole)

    @staticmethod
    def _cleaned(text: str, patterns: list[str]) -> str:
        """Control characters go too: PostgreSQL refuses some, and terminals obey others."""
        text = re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)
        return re.sub("|".join(patterns), REMOVED, text, flags=re.IGNORECASE) if patterns else text


def _is_telling(word: str) -> bool:
    return len(word) >= (2 if _is_wide(word) else _SHORTEST) and not _VOCABULARY.fullmatch(word)


def _orders(words: list[str]) -> list[list[str]]:
    """A name as it may be written: two or more of its words running on, or the first two swapped."""
    return [*(words[:count] for count in range(len(words), 1, -1)), words[1::-1]]


def _is_wide(word: str) -> bool:
    """Chinese, Japanese and Korean, whose names are short and are written without spaces around them."""
    return any(unicodedata.east_asian_width(letter) in "WH" for letter in word)


def _name(words: list[str]) -> str:
    """With or without its accents, and with an umlaut spelt out."""

    def spellings(letter: str) -> str:
        plain = unicodedata.normalize("NFD", letter)[0]
        return letter if plain == letter else f"(?:{letter}|{plain}e?)"

    pattern, letters = r"[\W_]*".join("".join(map(spellings, word)) for word in words), "".join(words)
    return pattern if len(letters) >= _UNMISTAKABLE or _is_wide(letters) else _word(pattern)


def _dates(stored: str) -> list[str]:
    """A DICOM date in each order that people write one, with any separator."""
    if not (match := re.fullmatch(r"(\d\d)(\d\d)(0[1-9]|1[0-2])(\d\d)", stored)):
        return [re.escape(stored)] if len(stored) >= _UNMISTAKABLE else []
    year, day = f"(?:{match[1]})?{match[2]}", f"0?{int(match[4])}"
    month = f"(?:0?{int(match[3])}|{calendar.month_abbr[int(match[3])]}[a-z]*)"
    orders = ((year, month, day), (day, month, year), (month, day, year))
    return [r"(?<!\d)" + r"[\W_年月]{0,2}".join(order) + r"(?!\d)" for order in orders]


def _word(pattern: str) -> str:
    return rf"(?<![^\W_]){pattern}(?![^\W_])"


def _values(tags: pydicom.Dataset, keywords: tuple[str, ...] | list[str]) -> list[str]:
    values = [tags.get(keyword) for keyword in keywords]
    items = [item for value in values for item in (value if isinstance(value, MultiValue) else [value])]
    return [text[:256] for item in items[:64] if item and (text := str(item).strip())]
