"""Limits from cells of text, as people type them in a form or a spreadsheet."""

import re
from collections.abc import Mapping

from reconiq.errors import InvalidInput
from reconiq.fleet.limits.levels import ALL_SIZES, QUANTITIES, Band, Limit

COLUMNS = ("from_mm", "to_mm", "ctdivol_mgy", "phantom_cm", "ssde_mgy", "dlp_mgy_cm", "dprime", "snr")

_SIZES_MM = (50, 1000)  # Any bound outside these is a slip, most often one in centimetres.
_VALUES = (0.01, 100_000)
_EMPTY = ("", "-", "–", "—", "n/a", "na", "none", "any", "all", "all sizes")
_NUMBER = r"\d+(?:[.,]\d+)?"
_BANDS = (
    rf"(?P<from_>{_NUMBER}) ?(?:-|–|—|to) ?<? ?(?P<to>{_NUMBER})",
    rf"(?:<=?|≤|under|below|up to) ?(?P<to>{_NUMBER})",
    rf"(?:>=?|≥|over|above|from) ?(?P<from_>{_NUMBER})",
    rf"(?P<from_>{_NUMBER}) ?(?:\+|and over|or more)",
)


def limit_from(protocol: str, cells: Mapping[str, str]) -> Limit | None:
    """The limit in one row, or None if the row sets nothing.

    `cells` has some of `COLUMNS`. The band may instead be in `from_cm` and `to_cm`, or in one cell, `band_mm` or
    `band_cm`, such as "250–300" or "under 200".
    """
    given = {name: " ".join(text.casefold().split()) for name, text in cells.items()}
    given = {name: text for name, text in given.items() if text not in _EMPTY}
    values = {name: _value(name, given[name]) for name in QUANTITIES if name in given}
    if not values:
        return None
    band = _band(given)
    if "snr" in values and band != ALL_SIZES:
        raise InvalidInput("a patient's size is not measured in MR, so a floor for SNR is for all sizes")
    return Limit(None, protocol, band, values, _phantom_cm(given.get("phantom_cm")))


def cells_of(limit: Limit) -> dict[str, str]:
    known = {**limit.band._asdict(), "phantom_cm": limit.phantom_cm, **limit.values}
    return {name: f"{known[name]:.10g}" if known.get(name) else "" for name in COLUMNS}


def _value(name: str, text: str) -> float:
    quantity = QUANTITIES[name]
    bare = re.sub(r"mgy(?:\W?cm)?$|[ '’]", "", text)
    # Only DLP runs to thousands, and nobody gives one of under 10 to three decimal places.
    if name == "dlp_mgy_cm":
        bare = re.sub(r"^([1-9])[.,](\d{3})(?=$|[.,])", r"\1\2", bare)
    value = _number(bare, quantity.noun, text)
    if not _VALUES[0] <= value <= _VALUES[1]:
        raise InvalidInput(
            f"{quantity.noun} must lie between {_VALUES[0]} and {_VALUES[1]:,}, or be left empty"
        )
    return value


def _number(bare: str, noun: str, text: str) -> float:
    if not re.fullmatch(rf"{_NUMBER}|[.,]\d+", bare):
        raise InvalidInput(f"{noun} must be a positive number, not {text[:40]!r}")
    return float(bare.replace(",", "."))


def _band(given: Mapping[str, str]) -> Band:
    ends: dict[str, float | None] = {}
    for name, text in given.items():
        part, _, unit = name.partition("_")
        if part not in ("from", "to", "band"):
            continue
        unit = next(iter(re.findall("[cm]m", text)), unit)
        bare = re.sub(" ?[cm]m", "", text)
        found = {part: bare}
        if part == "band":
            match = next(filter(None, (re.fullmatch(pattern, bare) for pattern in _BANDS)), None)
            if not match:
                raise InvalidInput(f"a size band is a range of diameters, such as 250-300, not {text[:40]!r}")
            found = match.groupdict()
        for end, number in found.items():
            size_mm = round(_number(number, "a diameter", text) * (10 if unit == "cm" else 1), 6)
            if size_mm and not _SIZES_MM[0] <= size_mm <= _SIZES_MM[1]:
                raise InvalidInput(f"{size_mm:g} mm is no patient's diameter; check the unit")
            ends[f"{end.rstrip('_')}_mm"] = size_mm or None
    band = Band(**ends)
    if band.span[0] >= band.span[1]:
        raise InvalidInput(f"the band from {band.title} ends before it begins")
    return band


def _phantom_cm(text: str | None) -> int | None:
    if text is None:
        return None
    named = [
        size
        for size, words in {16: r"\b16(?!\d)|head", 32: r"\b32(?!\d)|body"}.items()
        if re.search(words, text)
    ]
    if len(named) != 1:
        raise InvalidInput(f"the phantom must be 16 or 32 cm, not {text[:40]!r}")
    return named[0]
