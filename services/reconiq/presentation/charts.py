"""A curve as inline SVG. It takes its colour from the page, and needs no script or style sheet."""

import math
from html import escape

import numpy as np

from reconiq.catalogue import definition
from reconiq.presentation.labels import numbering
from reconiq.report import Curve, Evidence

# Each curve of the evidence has a title, a label for its x axis and a label for its y axis.
CURVE_AXES = {
    "mtf": ("Resolution (MTF)", "cycles/mm", "MTF"),
    "nps": ("Noise power spectrum", "cycles/mm", "HU² mm²"),
    "faint_mtf": ("MTF of a faint lesion, as used for d′", "cycles/mm", "MTF"),
    "twin_nps": ("Noise power spectrum, as used for d′", "cycles/mm", "HU² mm²"),
}
_WIDTH, _HEIGHT = 400, 240  # of the whole chart, in SVG units
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 386, 12, 196  # the edges of the plotting area
_MOST_DOTS = 24  # a curve with more points than this is drawn as a line without dots


def figures(evidence: Evidence) -> list[tuple[str, str]]:
    """The title and SVG of each curve, and of each profile along the slices."""
    charts = [
        (title, curve_svg(evidence.curves[name], *axes))
        for name, (title, *axes) in CURVE_AXES.items()
        if name in evidence.curves
    ]
    charts += [
        (f"Transfer function, insert: {name[4:].replace('_', ' ')}", curve_svg(curve, "cycles/mm", "TTF"))
        for name, curve in evidence.curves.items()
        if name.startswith("ttf_")
    ]
    for name, profile in evidence.profiles.items():
        label, unit = definition(name).label, definition(name).unit.symbol
        if len(profile.x) > 1:
            axis, places, least_step = _along_the_patient(evidence, profile)
            chart = curve_svg(Curve(places, profile.y), axis, unit or label, least_x_step=least_step)
            charts.append((f"{label} by slice", chart))
    return charts


def _along_the_patient(evidence: Evidence, profile: Curve) -> tuple[str, list[float], float]:
    """The x axis of a profile: its label, each slice's place on it, and the least step between its ticks.

    The axis has the numbers that a PACS shows, or the table position if those do not run along the patient.
    """
    labels = [evidence.label(int(index)) for index in profile.x]
    noun, numbers = numbering(labels)
    positions_mm = [label.position_mm for label in labels if label.position_mm is not None]
    is_ordered = noun != "slice" and len(set(np.sign(np.diff(numbers)))) == 1
    if not is_ordered and len(positions_mm) == len(labels):
        return "table position, mm", positions_mm, 0
    return noun, [*map(float, numbers)], 1


def curve_svg(curve: Curve, x_label: str, y_label: str, *, least_x_step: float = 0) -> str:
    """A line chart of the curve's finite points, or an empty string if it has none.

    `least_x_step` is the smallest distance between ticks on the x axis; 1 keeps slice numbers whole.
    """
    points = sorted((x, y) for x, y in zip(*curve, strict=True) if math.isfinite(x + y))
    if not points:
        return ""
    xs, ys = np.transpose(points)
    x_ticks, y_ticks = ticks(xs.min(), xs.max(), least_x_step), ticks(ys.min(), ys.max())
    across = np.interp([*xs, *x_ticks], x_ticks[[0, -1]], [_LEFT, _RIGHT]).round(1).tolist()
    down = np.interp([*ys, *y_ticks], y_ticks[[0, -1]], [_BOTTOM, _TOP]).round(1).tolist()
    line = list(zip(across[: len(points)], down, strict=False))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" font-size="11" '
        f'fill="currentColor" text-anchor="middle" aria-label="{escape(y_label)} against {escape(x_label)}">'
    ]
    for tick, y in zip(y_ticks, down[len(points) :], strict=True):
        parts += [
            f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="currentColor" opacity="0.15"/>',
            f'<text x="{_LEFT - 7}" y="{y + 4:g}" text-anchor="end">{tick:zg}</text>',
        ]
    for tick, x in zip(x_ticks, across[len(points) :], strict=True):
        parts.append(f'<text x="{x}" y="{_BOTTOM + 17}">{tick:zg}</text>')
    parts += [
        f'<text x="{(_LEFT + _RIGHT) // 2}" y="{_HEIGHT - 6}">{escape(x_label)}</text>',
        f'<text transform="translate(12 {(_TOP + _BOTTOM) // 2}) rotate(-90)">{escape(y_label)}</text>',
        f'<g class="curve"><polyline points="{" ".join(f"{x},{y}" for x, y in line)}" fill="none" '
        'stroke="currentColor" stroke-width="2" stroke-linejoin="round"/>',
        *(f'<circle cx="{x}" cy="{y}" r="3"/>' for x, y in line if len(line) <= _MOST_DOTS),
    ]
    return "".join([*parts, "</g></svg>"])


def ticks(low: float, high: float, least_step: float = 0) -> np.typing.NDArray[np.float64]:
    """The positions of an axis's ticks: about five round numbers that enclose the range from `low` to `high`."""
    if high - low < 1e-4 * max(abs(high), 1e-6):
        low, high = low - 1, high + 1
    decade = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= (high - low) / 6)
    step = max(step, least_step)
    return np.arange(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1, dtype=float) * step
