"""Signs that a scanner's d′ does not follow from its dose: it is raised by smoothing, or the dose buys none."""

import math
from collections.abc import Iterator

from reconiq.acquisition.words import plain
from reconiq.fleet.drift.headers import day
from reconiq.fleet.drift.lineup import Lineup, Row
from reconiq.scoring import dose_advice as rules
from reconiq.scoring.dose_advice import Arm

EARLIER = "earlier"  # the label of a side that shows a scanner before its present state
_CLEAR_RISE = 1.2  # a dose that is this many times another's should show in d′


def name_of(row: Row) -> str:
    return f"itself up to {day(row.side.last_at)}" if row.side.label == EARLIER else row.scanner


def dprime_of(row: Row) -> float:
    return row.measures["dprime"].value


def doubts(lineup: Lineup, row: Row, arm: Arm, others: list[Row]) -> Iterator[str | None]:
    """The reasons to think that the margin over the floor comes from processing, and not from dose."""
    if arm.contrast_kept and 1 - arm.contrast_kept.value > rules.CONTRAST_TOLERANCE:
        yield f"it keeps {arm.contrast_kept.value:.2f} of a faint lesion's contrast, and processing saves no dose"
    for other in others:
        theirs = lineup.arm(other)
        if dprime_of(other) < dprime_of(row) and isinstance(theirs, Arm):
            reason = _smoother(arm, theirs)
            # Two models of scanner never share a kernel, so between them only the images themselves can tell.
            if plain(arm.scanner) == plain(theirs.scanner) and not _smoother(theirs, arm):
                reason = lineup.advise(other, row).withheld
            yield reason and f"against {name_of(other)}, {reason}"


def _smoother(ours: Arm, theirs: Arm) -> str | None:
    f50s = [arm.f50_per_mm and arm.f50_per_mm.value for arm in (theirs, ours)]
    for (more, less), tolerance, words in [
        (
            (ours.technique.thickness_mm, theirs.technique.thickness_mm),
            rules.THICKNESS_TOLERANCE,
            "slices are thicker",
        ),
        (f50s, rules.SHARPNESS_TOLERANCE, "images are less sharp"),
        (
            (theirs.noise_frequency_per_mm, ours.noise_frequency_per_mm),
            rules.TEXTURE_TOLERANCE,
            "noise is smoother",
        ),
    ]:
        if more and less and math.log(more / less) > tolerance:
            return f"its {words}, and smoothing saves no dose"
    return None


def waste_in(lineup: Lineup, row: Row, arm: Arm, other: Row) -> str | None:
    """A sentence if the row gives clearly more dose than the other, on one model and technique, for hardly more d′."""
    theirs = lineup.arm(other)
    if not (isinstance(theirs, Arm) and arm.dose and theirs.dose and lineup.advise(other, row).change):
        return None
    if (plain(arm.scanner), arm.ctdi_phantom_cm) != (plain(theirs.scanner), theirs.ctdi_phantom_cm):
        return None
    ratio, gain = arm.dose / theirs.dose, dprime_of(row) / dprime_of(other)
    if ratio < _CLEAR_RISE or arm.dprime.high / theirs.dprime.low >= ratio**rules.NONLINEAR_EXPONENT.low:
        return None
    return (
        f"against {name_of(other)}, at equal patient size, CTDIvol is {ratio:.1f} times as high "
        f"and d′ is {gain:.2f} times as high"
    )
