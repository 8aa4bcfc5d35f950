"""Keeping a patient's identifiers, and anyone's name, out of the header text that is stored.

Operators do type names and numbers into descriptions and protocol names. This removes those that the series' own
tags hold. Whatever else is not known radiology is masked when it is stored: see `fleet.words`.
"""

import calendar
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from reconiq.acquisition.typed import TYPED_FIELDS, folded, is_common_name, is_known
from reconiq.fleet.result import Stack
from reconiq.pacs.people import People, people_in
from reconiq.reading import Blob

REMOVED = "[removed]"
_SHORTEST = 3  # an ID of "1" or "CT" identifies nobody, and would maul every description
_UNMISTAKABLE = 6  # this long, an ID or a name is removed even from the middle of a word

# Letters that Unicode does not build from a plain letter and an accent.
_PLAIN_LETTERS = str.maketrans("łøđðıæœþ", "loddiaot")


@dataclass(frozen=True, repr=False)
class Identifiers:
    """Held in memory only, for as long as a series is being scored."""

    accession_number: str | None
    whole: list[str]  # patterns of the patient's IDs and full names
    staff: list[str]  # of everyone else's full names
    parts: list[str]  # of anyone's single names
    marks: frozenset[str]  # which tell this patient from others

    @classmethod
    def read(cls, blobs: Iterable[Blob]) -> Self:
        """Collect the identifiers in all of a series' files."""
        return cls.of(people_in(blobs))

    @classmethod
    def of(cls, people: People) -> Self:
        patients, others = _words_of(people.patients), _words_of(people.others)
        whole = [
            *_numbers(people.numbers),
            *(pattern for birth in people.births for pattern in _dates(birth)),
        ]
        whole += [_name(order) for words in patients for order in _orders(words) if _is_full_name(order)]
        staff = [
            _name(order)
            for words in others
            for order in _orders(words)
            if len(order) > 1 and _is_full_name(order)
        ]
        parts = [_name([word]) for words in patients + others for word in words if _is_telling(word)]
        if not people.complete:  # some names may be unknown, so no typed text is kept
            parts = [".+"]
        return cls(people.accession_number, whole, staff, parts, _marks(people))

    def scrubbed(self, stack: Stack) -> Stack:
        """The stack without identifiers. Single names and staff are removed only from fields that operators type.

        A patient may share a name with the hospital, and a scanner is often its own operator. Removing
        those from the station or institution of some exams would split one scanner in two.
        """
        typed = self.whole + self.staff + self.parts
        fields: dict[str, Any] = {
            name: self._cleaned(value, typed if name in TYPED_FIELDS else self.whole)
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
        return self._cleaned(text, self.whole + self.staff)

    @staticmethod
    def _cleaned(text: str, patterns: list[str]) -> str:
        """Remove the patterns, and also control characters, which PostgreSQL refuses and terminals obey."""
        text = re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)
        plain = _plain(text)
        spans = [match.span() for each in patterns for match in re.finditer(each, plain, re.IGNORECASE)]
        kept, at = [], 0
        # The longest first, or a name that begins another would leave the rest of that one standing.
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start >= at:
                kept.append(text[at:start])
                at = end
        return REMOVED.join([*kept, text[at:]])


def _words_of(names: Iterable[str]) -> list[list[str]]:
    """The words of each form of each name: alphabetic, ideographic and phonetic."""
    return [re.findall(r"[^\W_]+", group) for name in names for group in name.split("=")]


def _numbers(stored: Iterable[str]) -> list[str]:
    numbers = [n for n in stored if len(n) >= _SHORTEST and not (n.isalpha() and _is_jargon(n))]
    whole = [_with_gaps(n) if len(n) >= _UNMISTAKABLE else _word(re.escape(_plain(n))) for n in numbers]
    # An ID is often typed without its letters and leading zeros.
    return whole + [_with_gaps(digits) for number in numbers for digits in re.findall(r"[1-9]\d{4,}", number)]


def _with_gaps(number: str) -> str:
    """A pattern for an ID with any spaces, hyphens or dots in it."""
    return r"[\W_]{0,3}".join(re.findall(r"[^\W_]", _plain(number))) or re.escape(number)


def _marks(people: People) -> frozenset[str]:
    """The patient's IDs and the parts of their name, each in a form that most of its spellings share."""
    ids = {
        re.sub(r"^\D*0*(?=\d{3})|[\W_]", "", folded(number))
        for number in people.numbers - {people.accession_number or ""}
    }
    names = (word for words in _words_of(people.patients) for word in words if _is_telling(word, shortest=2))
    return frozenset(ids | {re.sub("(?<=[aou])e", "", _plain(word)) for word in names}) - {""}


def _is_jargon(word: str) -> bool:
    """A name that is also a protocol word stays, as phantoms, logins and unknown patients are named with them.

    "[removed] routine" would merge protocols, and reveal more of such a name than "Head routine" does.
    """
    return word.isdecimal() or (is_known(folded(word)) and not is_common_name(folded(word)))


def _is_telling(word: str, shortest: int = _SHORTEST) -> bool:
    return len(word) >= (2 if _is_wide(word) else shortest) and not _is_jargon(word)


def _is_full_name(words: list[str]) -> bool:
    return _is_telling("".join(words)) and not all(map(_is_jargon, words))


def _plain(text: str) -> str:
    """The text in lower case and without accents, with each character in its place."""
    letters = (unicodedata.normalize("NFD", each.lower())[0] if not _is_wide(each) else each for each in text)
    return "".join(letters).translate(_PLAIN_LETTERS)


def _orders(words: list[str]) -> list[list[str]]:
    """A name as it may be written: two or more of its words running on, or the first two swapped."""
    return [*(words[:count] for count in range(len(words), 1, -1)), words[1::-1]]


def _is_wide(word: str) -> bool:
    """Chinese, Japanese and Korean, whose names are short and are written without spaces around them."""
    return any(unicodedata.east_asian_width(letter) in "WH" for letter in word)


def _name(words: list[str]) -> str:
    """A pattern for a name, with or without its accents, and with any umlaut spelt out."""

    def spellings(word: str) -> str:
        umlauts = re.sub("[äöüø]", lambda letter: f"{letter[0]}e", word.lower())
        return re.sub("(?<=[aou])e", "e?", _plain(umlauts))

    pattern, letters = r"[\W_]*".join(map(spellings, words)), "".join(words)
    return pattern if len(letters) >= _UNMISTAKABLE or _is_wide(letters) else _word(pattern)


def _dates(stored: str) -> list[str]:
    """A DICOM date in each order that people write one, with any separator."""
    if not (match := re.fullmatch(r"(\d\d)(\d\d)(0[1-9]|1[0-2])(\d\d)", stored)):
        return [re.escape(stored)] if len(stored) >= _UNMISTAKABLE else []
    year, day = f"(?:{match[1]})?{match[2]}", f"0?{int(match[4])}(?:st|nd|rd|th)?"
    month = f"(?:0?{int(match[3])}|{calendar.month_abbr[int(match[3])]}[a-z]*)"
    orders = ((year, month, day), (day, month, year), (month, day, year))
    return [r"(?<!\d)" + r"[\W_年月]{0,2}".join(order) + r"(?!\d)" for order in orders]


def _word(pattern: str) -> str:
    return rf"(?<![^\W_]){pattern}(?![^\W_])"
