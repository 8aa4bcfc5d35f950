"""Keeping a patient's identifiers out of the header text that is stored.

Operators do type names and numbers into descriptions and protocol names.
"""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pydicom
from pydicom.multival import MultiValue

from reconiq.fleet.result import Stack
from reconiq.reading import Blob

REMOVED = "[removed]"
_NAMES = ("PatientName", "OtherPatientNames", "PatientBirthName")
_NUMBERS = ("PatientID", "OtherPatientIDs", "AccessionNumber", "PatientBirthDate")
_TYPED_FIELDS = ("protocol", "description", "contrast_agent", "body_part")
_SHORTEST = 3  # an ID of "1" or "CT" identifies nobody, and would maul every description
_UNMISTAKABLE = 6  # this long, an ID is removed even from the middle of a word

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
    def read(cls, blob: Blob) -> Self:
        try:
            stream, wanted = blob.open(), [*_NAMES, *_NUMBERS]
            stream.raw.name = ""  # type: ignore[attr-defined]  # pydicom asks a buffered stream for one
            tags = pydicom.dcmread(stream, stop_before_pixels=True, force=True, specific_tags=wanted)
            groups = [group for name in _values(tags, _NAMES) for group in name.split("=")]
            numbers = [number for number in _values(tags, _NUMBERS) if len(number) >= _SHORTEST]
            accession_number = next(iter(_values(tags, ["AccessionNumber"])), None)
        except Exception:  # pydicom's errors share no base class
            return cls(parts=[".+"])  # with no telling what to look for, nothing typed is kept
        names = [re.findall(r"[^\W_]+", group) for group in groups]
        numbers = [number for number in numbers if number.isdecimal() or _is_telling(number)]
        whole = [re.escape(n) if len(n) >= _UNMISTAKABLE else _word(re.escape(n)) for n in numbers]
        orders = [order for words in names for order in _orders(words) if _is_telling("".join(order))]
        whole += [_word(r"[\W_]*".join(order)) for order in orders]
        parts = [_word(word) for words in names for word in words if _is_telling(word)]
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
    return len(word) >= _SHORTEST and not _VOCABULARY.fullmatch(word)


def _orders(words: list[str]) -> list[list[str]]:
    """A name as it may be written: two or more of its words running on, or the first two swapped."""
    return [*(words[:count] for count in range(len(words), 1, -1)), words[1::-1]]


def _word(pattern: str) -> str:
    return rf"(?<![^\W_]){pattern}(?![^\W_])"


def _values(tags: pydicom.Dataset, keywords: tuple[str, ...] | list[str]) -> list[str]:
    values = [tags.get(keyword) for keyword in keywords]
    items = [item for value in values for item in (value if isinstance(value, MultiValue) else [value])]
    return [text[:256] for item in items[:64] if item and (text := str(item).strip())]
