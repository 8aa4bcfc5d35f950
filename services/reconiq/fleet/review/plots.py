"""Dose and quality against patient size, as inline SVG that needs no script and prints in black and white too."""

import math
from collections import Counter
from collections.abc import Sequence
from html import escape
from itertools import groupby
from typing import NamedTuple

import numpy as np

from reconiq.fleet.drift.scales import SIZE
from reconiq.fleet.limits.levels import Limits
from reconiq.fleet.review.exams import Exam
from reconiq.fleet.review.figures import basis_of, heading, noun
from reconiq.fleet.review.outliers import Outlier
from reconiq.presentation.charts import ticks

_WIDTH, _HEIGHT = 400, 250
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 386, 10, 208  # the edges of the plotting area
_MOST_DOTS = 600  # more would hide each other, and swell the document
_MOST_RINGS = 50
# Seven colours that people with a colour deficiency can tell apart, and six shapes, give 42 different markers.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#808080")
_SHAPES = (
    "m-2.4 0a2.4 2.4 0 1 0 4.8 0a2.4 2.4 0 1 0-4.8 0",
    "m-2.2-2.2h4.4v4.4h-4.4z",
    "m0-3 3 5.2h-6z",
    "m0-3.2 3.2 3.2-3.2 3.2-3.2-3.2z",
    "m0 3 3-5.2h-6z",
    "m-1-3h2v2h2v2h-2v2h-2v-2h-2v-2h2z",
)
_RING = "m-5.5 0a5.5 5.5 0 1 0 11 0a5.5 5.5 0 1 0-11 0"


class Plot(NamedTuple):
    title: str
    svg: str
    note: str


def marker(index: int) -> str:
    """The marker of a section's scanner, for its row of the table."""
    return f'<svg class="marker" viewBox="-4 -4 8 8" aria-hidden="true">{_dots(index, [(0, 0)])}</svg>'


def plots(
    scanners: Sequence[Sequence[Exam]], outliers: Sequence[Outlier], limits: Limits, protocol_id: int
) -> list[Plot]:
    """One plot of dose and one of quality, where the exams have them. `scanners` holds each scanner's exams.

    Reference levels are most often set in CTDIvol, which then has a plot too, so that they can be drawn.
    """
    sized = [[exam for exam in exams if SIZE in exam.values] for exams in scanners]
    counts = Counter(name for exams in sized for exam in exams for name in exam.values)
    ringed = {outlier.exam.study_uid for outlier in outliers[:_MOST_RINGS]}
    pairs = (("ssde_mgy", "ctdivol_mgy"), ("dprime", "noise_hu"))
    quantities = [first if 2 * counts[first] > counts[second] else second for first, second in pairs]
    if any("ctdivol_mgy" in limit.values for limit in limits.of(protocol_id)):
        quantities.append("ctdivol_mgy")
    return [
        _plot(sized, each, ringed, limits, protocol_id) for each in dict.fromkeys(quantities) if counts[each]
    ]


def _plot(
    scanners: list[list[Exam]], quantity: str, ringed: set[str], limits: Limits, protocol_id: int
) -> Plot:
    having = [[exam for exam in exams if quantity in exam.values] for exams in scanners]
    bases = Counter(basis_of(exam, quantity) for exams in having for exam in exams)
    [(basis, count)] = bases.most_common(1)
    having = [[exam for exam in exams if basis_of(exam, quantity) == basis] for exams in having]
    everyone = [exam for exams in having for exam in exams]
    sizes_mm, values = (np.array([exam.values[name] for exam in everyone]) for name in (SIZE, quantity))
    x_ticks = ticks(sizes_mm.min() - 5, sizes_mm.max() + 5)
    grid_mm = np.linspace(x_ticks[0], x_ticks[-1], _RIGHT - _LEFT + 1).tolist()
    levels = [limits.for_exam(protocol_id, size, everyone[0].phantom_cm).get(quantity) for size in grid_mm]
    # One wild exam must not flatten the rest, so the axis stops at twice the 95th percentile.
    y_ticks = ticks(0, max([min(values.max(), 2 * np.percentile(values, 95)), *filter(None, levels), 0.01]))

    def across(size_mm: float) -> float:
        return round(float(np.interp(size_mm, x_ticks[[0, -1]], [_LEFT, _RIGHT])), 1)

    def down(value: float) -> float:
        return round(float(np.interp(value, y_ticks[[0, -1]], [_BOTTOM, _TOP])), 1)

    def places(exams: Sequence[Exam]) -> list[tuple[float, float]]:
        return [(across(exam.values[SIZE]), down(exam.values[quantity])) for exam in exams]

    label = escape(heading(quantity))
    parts = [
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" font-size="11" fill="currentColor" '
        f'text-anchor="middle" aria-label="{label} against patient size">',
        *(
            f'<path d="M{_LEFT} {down(tick)}H{_RIGHT}" stroke="currentColor" opacity="0.15"/>'
            f'<text x="{_LEFT - 7}" y="{down(tick) + 4:g}" text-anchor="end">{tick:g}</text>'
            for tick in y_ticks
        ),
        *(f'<text x="{across(tick)}" y="{_BOTTOM + 16}">{tick:g}</text>' for tick in x_ticks),
        f'<text x="{(_LEFT + _RIGHT) // 2}" y="{_HEIGHT - 6}">Water-equivalent diameter, mm</text>',
        f'<text transform="translate(12 {(_TOP + _BOTTOM) // 2}) rotate(-90)">{label}</text>',
    ]
    every = math.ceil(count / _MOST_DOTS)
    for index, exams in enumerate(having):
        drawn = [exam for place, exam in enumerate(exams) if place % every == 0 or exam.study_uid in ringed]
        parts.append(_dots(index, places(drawn)))
    rings = "".join(
        f"M{x} {y}{_RING}" for x, y in places([each for each in everyone if each.study_uid in ringed])
    )
    steps = ""
    for level, run in groupby(zip(levels, grid_mm, strict=True), key=lambda pair: pair[0]):
        span = [size for _, size in run]
        steps += f"M{across(span[0])} {down(level)}H{across(span[-1])}" if level else ""
    parts.append(f'<g fill="none" stroke="currentColor"><path d="{rings}"/>')
    parts.append(f'<path class="limit" d="{steps}" stroke-width="1.6" stroke-dasharray="6 3"/></g></svg>')

    beyond, others = int((values > y_ticks[-1]).sum()), bases.total() - count
    unlike = (
        "on another phantom"
        if quantity == "ctdivol_mgy"
        else "scored by another method or for another lesion"
    )
    notes = [
        f"{count:,} exam{'s' * (count > 1)}" + (f", of which one in {every} is drawn" if every > 1 else ""),
        steps and f"The dashed line is the {'quality floor' if quantity == 'dprime' else 'reference level'}",
        rings and "Outliers are ringed",
        beyond and f"{beyond:,} beyond the axis {'are' if beyond > 1 else 'is'} drawn at its top",
        others and f"Left out: {others:,} {unlike}",
    ]
    title = f"{noun(quantity)} against size" + (f" ({basis})" if quantity == "ctdivol_mgy" else "")
    return Plot(title, "".join(parts), " ".join(f"{note}." for note in notes if note))


def _dots(index: int, places: Sequence[tuple[float, float]]) -> str:
    shape, colour = _SHAPES[index % len(_SHAPES)], _COLOURS[index % len(_COLOURS)]
    path = "".join(f"M{x} {y}{shape}" for x, y in places)
    return f'<path d="{path}" fill="{colour}" fill-opacity="0.75"/>'
