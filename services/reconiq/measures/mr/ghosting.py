"""The ACR's percent-signal ghosting, on phantoms and patients.

Ghosts fall along the phase-encoding direction alone. So the air above and below the object is compared with the
air to its left and right, which cancels the noise floor and needs no header to give the direction.
"""

from typing import NamedTuple

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.common.intervals import Spread, half_width
from reconiq.measures.mr.artefacts.ghost import ghost_copy
from reconiq.measures.mr.scan import MrScan
from reconiq.measures.mr.slices import Air, MrSlice, grown, segment, shrunk
from reconiq.measures.phantom import acr
from reconiq.measures.phantom.flood import flood_of
from reconiq.measures.phantom.outline import dotted, filled
from reconiq.report import Anatomy, Curve, Evidence, Finding, Measure, Verdict
from reconiq.volume import FloatArray, Mask

# The ACR's regions cover 10 cm² with sides of 4 to 1, so they are a third as long as its phantom is wide.
_LENGTH_SHARE, _LENGTH_TO_WIDTH = 1 / 3, 4
_CLEARANCE_CELLS = 2  # A region keeps this far from the object, whose edge rings.
_LEAST_LIVE_SHARE = 0.3  # With less of a region than this left unmasked, it is not used.
_MOST_BLANK_SHARE = 0.6  # With more of the air than this blank, the background counts as masked.
_WHOLE_CIRCLE = 0.95  # A phantom this round has no dim side missing from its outline, so all else is air.
_PARTS = 4  # A region's error is estimated from this many parts along its length.
# A lone region that is brighter than the others by this share of the signal may hold dim tissue.
_LONE_EXCESS = 0.005
# Above this share of the signal, a reading needs a named ghost, or both regions of one pair to be the brighter.
_DOUBTED_EXCESS = 0.01
_WIDEST_MARGIN_PERCENT = 1.5  # A value is withheld if its margin exceeds this plus half of itself.

_MASKED = "the background is masked, so a ghost would not show"
_NO_ROOM = "too little background is in view: it is needed both above or below the object and beside it"


class _Region(NamedTuple):
    """A rectangle of air: its mean, the variance of that mean, and (point, 2) cells along its border."""

    mean: float
    variance: float
    border: FloatArray


class _Reading(NamedTuple):
    """One slice's ghosting in percent, which is positive if the air above and below is the brighter."""

    section: MrSlice
    percent: float
    variance: float
    regions: list[_Region]


def ghosting_percent(scan: MrScan) -> Finding:
    """100 × |(top + bottom) − (left + right)| / (2 × signal), on a phantom's plain slice or the sampled slices."""
    if scan.air is Air.SPECKLED:
        raise Unmeasurable("the background is bright speckle, as in a ratio image, so a ghost would not show")
    if scan.anatomy is not Anatomy.PHANTOM:
        return _finding(scan, _sampled_readings(scan), None)
    try:
        section, region, _, is_acr = flood_of(scan)
    except Unmeasurable:
        return _finding(scan, _sampled_readings(scan), acr.OTHER_PHANTOM)
    reading = _read(scan, section, float(section.image[filled(region, section.image.shape)].mean()))
    verdict = (
        acr.ghosting_verdict(abs(reading.percent), len(reading.regions)) if is_acr else acr.OTHER_PHANTOM
    )
    return _finding(scan, [reading], verdict)


def _sampled_readings(scan: MrScan) -> list[_Reading]:
    """The readings of the sampled slices. If most give none, this raises their commonest reason."""
    readings, reasons = [], []
    for section in scan.slices:
        try:
            readings.append(_read(scan, section, float(section.coarse[section.tissue].mean())))
        except Unmeasurable as reason:
            reasons.append(str(reason))
    if len(reasons) > len(readings):
        raise Unmeasurable(max(reasons, key=reasons.count))
    return readings


def _finding(scan: MrScan, readings: list[_Reading], verdict: Verdict | None) -> Finding:
    percents, count = np.array([each.percent for each in readings]), len(readings)
    spreads = [Spread(sum(each.variance for each in readings) / count**2, 2 * (_PARTS - 1) * count)]
    if count > 1:
        spreads.append(Spread(float(percents.var(ddof=1)) / count, count - 1))
    value, margin = abs(percents.mean()), half_width(*spreads)
    if margin > _WIDEST_MARGIN_PERCENT + value / 2:
        raise Unmeasurable(
            "the background is too uneven, within or between slices, to tell how much of it is ghost"
        )
    profile = sorted((each.section.index, abs(each.percent)) for each in readings)
    sites = [
        site
        for section, _, _, regions in readings
        for site in scan.sites(section.index, section.centres(np.vstack([each.border for each in regions])))
    ]
    evidence = Evidence(
        profiles={"ghosting_percent": Curve(*map(list, zip(*profile, strict=True)))},
        sites={"ghosting": sites},
    )
    return Finding(Measure(value, value - margin, value + margin), evidence, verdict=verdict)


def _read(scan: MrScan, section: MrSlice, signal: float) -> _Reading:
    outline = scan.phantom_in(section.index) if scan.anatomy is Anatomy.PHANTOM else None
    if outline and outline.roundness >= _WHOLE_CIRCLE:
        solid, wary = section.tissue | outline.inside, False
    else:
        copy = ghost_copy(scan)
        # The body takes in dim tissue, which must not pass for a ghost. It would take in a strong ghost too.
        solid = (segment(section.index, copy.removed_from(section.image)) if copy else section).body
        wary = copy is None
        # Some scanners mask all but a halo of noise, which they also fade.
        outside = ~grown(solid, _CLEARANCE_CELLS)
        if (section.blank & outside).sum() > _MOST_BLANK_SHARE * outside.sum():
            raise Unmeasurable(_MASKED)
    solid = grown(shrunk(solid, 1), 1)  # This drops specks and thin lines, such as a zipper.
    if not solid.any():
        raise Unmeasurable(_NO_ROOM)
    pairs = [_regions(section, solid, axis) for axis in (0, 1)]
    # A ghost wraps round to both sides, whereas a saturation band or the far side from a surface coil lies on one.
    used = [[min(pair, key=lambda each: each.mean)] if wary else pair for pair in pairs]
    levels = [float(np.mean([each.mean for each in pair])) for pair in used]
    excess = (levels[0] - levels[1]) / signal
    if wary and abs(excess) > _LONE_EXCESS and len(pairs[excess < 0]) == 1:
        raise Unmeasurable("background is in view on one side only, where dim tissue could pass for a ghost")
    brighter, darker = ([each.mean / signal for each in pair] for pair in pairs[:: 1 if excess > 0 else -1])
    lopsided = min(brighter) - max(darker) < abs(excess) / 2
    if abs(excess) > _DOUBTED_EXCESS and lopsided and ghost_copy(scan) is None:
        raise Unmeasurable(
            "the background differs between opposite sides, as under shading, which could pass for a ghost"
        )
    variance = sum(each.variance / len(pair) ** 2 for pair in used for each in pair)
    return _Reading(section, 100 * excess, variance * (100 / signal) ** 2, pairs[0] + pairs[1])


def _regions(section: MrSlice, solid: Mask, axis: int) -> list[_Region]:
    """The regions of air before and after the object along an axis, of which at least one must be usable."""
    coarse = np.moveaxis(section.coarse, axis, 0)
    blank, solid = np.moveaxis(section.blank, axis, 0), np.moveaxis(solid, axis, 0)
    rows, chords = np.flatnonzero(solid.any(axis=1)), solid.sum(axis=0)
    full_length = _LENGTH_SHARE * np.count_nonzero(chords)
    full_width = max(2, round(full_length / _LENGTH_TO_WIDTH))
    regions, reason = [], _NO_ROOM
    for start, stop in ((1, rows[0] - _CLEARANCE_CELLS), (rows[-1] + 1 + _CLEARANCE_CELLS, len(solid) - 1)):
        if (width := min(full_width, stop - start)) < 2:
            continue
        # A narrower region is made longer, up to twice, to keep its area. It faces the thickest part of the object.
        length = min(len(chords), max(_PARTS, round(full_length * min(2, full_width / width))))
        faced = np.convolve(chords, np.ones(length), "valid")
        best = np.flatnonzero(faced >= 0.995 * faced.max())
        top, left = (start + stop - width) // 2, best[len(best) // 2]
        box = np.s_[top : top + width, left : left + length]
        live = ~blank[box]
        if live.mean() < _LEAST_LIVE_SHARE or live.sum() < _PARTS:
            reason = _MASKED
            continue
        values = coarse[box].T[live.T].astype(np.float64)
        parts = [part.mean() for part in np.array_split(values, _PARTS)]
        border = dotted(
            np.array([(0, 0), (0, length), (width, length), (width, 0)]) + np.array([top, left]) - 0.5, 20
        )
        regions.append(
            _Region(values.mean(), np.var(parts, ddof=1) / _PARTS, border[:, :: -1 if axis else 1])
        )
    if not regions:
        raise Unmeasurable(reason)
    return regions
