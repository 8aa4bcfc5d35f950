"""Which pieces of a text that an operator typed are plain radiology, and which could identify somebody.

No list of a name's spellings can be complete, so the rule is the other way round: a piece is known only if it is in
`vocabulary.txt`, or is a small number or a code such as a kernel's. Letter case and spacing make no difference.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from importlib.resources import files
from itertools import groupby
from typing import NamedTuple

from reconiq.acquisition.words import plain

TYPED_FIELDS = ("protocol", "description", "contrast_agent", "body_part")
"""The fields of an `Acquisition` that are typed at the console. The equipment writes the others."""

PLACEHOLDER = re.compile(r"\[word (\d{1,18})\]")
"""What is stored in place of a piece that is not known. The number is its row in the table `words`."""

# Anything but a space or common punctuation belongs to a word, so no script, accent or symbol can slip between words.
_LETTER = r"[^\s!-/:-@\[-`{-~°±×–—·’]"
_WORD = re.compile(rf"{_LETTER}+(?:(?:['’`]|(?<=\d)[.,](?=\d)){_LETTER}+)*")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_SMALL = re.compile(r"\d\d?|[1-9]\d\d|\d\d?[.,]\d\d?|\d[.,]\d\d[05]|1024|(?!19|20)[1-9]\d[05]0")
_ROUND = re.compile(r"\d|[1-9]\d?0|\d[.,](?:\d0?|[27]5|625)|16|32|64|128|192|256|384|512|1024")
_UNITS = "mm|cm|kvp?|kev|mas?|ml|cc|ms|sec|min|kg|hu|mgy"
# Kernels, weightings, dimensions, b-values, vertebrae, settings with their unit, and Siemens' sequence names.
_CODE = re.compile(
    r"[bcdhijqtu]\d\d[fsh]|b[1-9][05]|[bhqu][rvflp]\d\d[a-z]?|f[cl]\d\d|t[12]w?|[2-4]d|[2-4]ch|p[2-4]|b(?:0|\d{1,3}0)"
    rf"|[cls][1-7]|\d{{1,3}}(?:[.,]\d{{1,3}})?(?:{_UNITS})|[a-z]{{2,5}}[23]d\d"
)
_MONTH = re.compile(
    r"jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec|okt|dez|ma[ij]|mei|mayo|maio|maggio|mars|ma(?:e?rz|rch|rzo|rco|art)"
    r"|(?:janu|febru)ar[iy]?|janvier|fevrier|enero|febrero|janeiro|fevereiro|gennaio|febbraio|a[pbv]rile?"
    r"|ju[nl](?:[eiy]|[ih]o)|juin|juillet|giugno|luglio|august(?:us|i)?|aout|agosto"
    r"|(?:se[pt]?ti?em|o[ckut]t[ou]|novi?em|d[ei][cz]i?em)b(?:er|re|ro)"
)
_YEAR = re.compile(r"(?:19|20)\d\d")
_SCRAP = re.compile(r"[a-z]|de|of|[a-z]?\d(?:[a-z]?[\d.,])*[a-z]?|\d+(?:st|nd|rd|th|er)")
_SPELT_OUT = re.compile("(n?cap|hn|ctl|tls|tap|ap|ca|cp)?(wo?|wwo|wow)?c?")  # as in "C/A/P W/O"
_ENDINGS = frozenset({"", "w", "wo", "wwo"})  # of a chain of words, as in "ABDPELWO"
_TITLES = frozenset(
    {"dr", "dra", "dott", "doctor", "prof", "mrs", "miss", "herr", "frau", "mme", "sra", "sig"}
)
_LONGEST_WORD = 64  # characters; DICOM allows no more in any of these fields
_MOST_DIGITS = 4  # in one word or run of numbers, unless they are all round


class Piece(NamedTuple):
    """A word, or a run of numbers and single letters, which may be one date, ID or name with gaps in it.

    personal: it reads as a date, or follows a title such as Dr, so it stays hidden however often it comes.
    """

    start: int
    end: int
    text: str
    known: bool
    personal: bool

    @property
    def key(self) -> str:
        return plain(self.text)


def pieces(text: str) -> list[Piece]:
    """The text's pieces in order. Single letters beside an unknown word may be its initials, and join it."""
    found: list[Piece] = []
    for piece in _words_and_runs(text):
        if found and (_are_initials(found[-1], piece) or _are_initials(piece, found[-1])):
            first = found.pop()
            piece = Piece(
                first.start, piece.end, text[first.start : piece.end], False, first.personal or piece.personal
            )
        found.append(piece)
    return found


def _are_initials(piece: Piece, neighbour: Piece) -> bool:
    is_letters = all(len(word) == 1 and word.isalpha() for word in _WORD.findall(folded(piece.text)))
    return piece.known and is_letters and not neighbour.known


def _words_and_runs(text: str) -> Iterator[Piece]:
    titled = False
    for is_scrap, matches in groupby(_WORD.finditer(text), lambda match: _is_scrap(folded(match[0]))):
        for run in [list(matches)] if is_scrap else [[match] for match in matches]:
            words, start, end = [folded(match[0]) for match in run], run[0].start(), run[-1].end()
            known = all(map(is_known, words)) and (len(words) == 1 or _is_harmless(words))
            dated = any(
                _MONTH.fullmatch(each) or _YEAR.fullmatch(each)
                for each in re.findall(r"[a-z]+|\d+", " ".join(words))
            )
            yield Piece(start, end, text[start:end], known, dated or titled)
            titled = words[-1] in _TITLES or (titled and is_scrap)


def masked(text: str, number_of: Callable[[Piece], int | None]) -> str:
    """The text with a placeholder for each piece to which `number_of` gives a number."""
    kept, at = [], 0
    text = PLACEHOLDER.sub(r"(word \1)", text)  # A typed placeholder must not be taken for one of ours.
    for piece in pieces(text):
        if (number := number_of(piece)) is not None:
            kept += [text[at : piece.start], f"[word {number}]"]
            at = piece.end
    return "".join([*kept, text[at:]])


def folded(word: str) -> str:
    """The word in lower case and without accents."""
    letters = unicodedata.normalize("NFKD", word.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


@lru_cache(4096)
def _is_vocabulary(letters: str) -> bool:
    alone, joining = letters in _vocabulary()["alone"] or is_common_name(letters), _vocabulary()["joining"]
    ends = [0]  # of the chains of joining words that the letters begin with
    for end in range(2, len(letters) + 1):
        ends += [end] * any(letters[start:end] in joining for start in ends)
    is_chain = any(letters[end:] in _ENDINGS for end in ends[1:])
    return alone or is_chain or (len(letters) == 1 and letters.isascii())


def is_known(word: str) -> bool:
    """Whether one folded word is made of vocabulary and small numbers."""
    if len(word) > _LONGEST_WORD:
        return False
    word = re.sub("^[2-4]d(?=[a-z])", "", word)  # as in "3DFLAIR"
    letters = [each for each in re.split(r"[\d.,'’`]+", word, flags=re.ASCII) if each]
    numbers = [] if _CODE.fullmatch(word) else _NUMBER.findall(word)
    if _CODE.fullmatch(word) and not re.search("[23]d.$", word):
        return word.isascii()
    is_date = len(numbers) > 1 and any(map(_MONTH.fullmatch, letters))
    return all(map(_is_vocabulary, letters)) and _are_settings(numbers) and not is_date


def is_common_name(word: str) -> bool:
    """Whether a folded word of the vocabulary is at least as likely to be somebody's name."""
    return word in _vocabulary()["names"]


def _is_scrap(word: str) -> bool:
    """Whether the word may be part of a date, or of an ID or name that is written with gaps."""
    if len(word) > _LONGEST_WORD or _CODE.fullmatch(word):
        return False
    return bool(_MONTH.fullmatch(word) or _SCRAP.fullmatch(word))


def _is_harmless(words: list[str]) -> bool:
    numbers, letters = _NUMBER.findall(" ".join(words)), [word for word in words if word.isalpha()]
    if any(map(_MONTH.fullmatch, letters)):  # MAR is also metal artefact reduction.
        return len(numbers) < 2
    spelt = "".join(word for word in letters if len(word) == 1)
    return _are_settings(numbers) and (len(spelt) < 3 or bool(_SPELT_OUT.fullmatch(spelt)))


def _are_settings(numbers: list[str]) -> bool:
    """Whether numbers that stand together are too few and too small to be a date or an ID."""
    if len(numbers) > 2 or not all(map(_SMALL.fullmatch, numbers)):
        return False
    return sum(map(str.isdigit, "".join(numbers))) <= _MOST_DIGITS or all(map(_ROUND.fullmatch, numbers))


@cache
def _vocabulary() -> dict[str, frozenset[str]]:
    """The words of each section of the file."""
    text = re.sub("#.*", "", files(__package__).joinpath("vocabulary.txt").read_text("utf-8"))
    return {name: frozenset(words.split()) for name, words in re.findall(r"\[(\w+)\]([^[]*)", folded(text))}
