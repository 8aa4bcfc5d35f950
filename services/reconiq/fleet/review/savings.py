"""The dose that each scanner could give up on one protocol, under the rules for dose advice.

A saving needs a d′ to aim at. That is the site's quality floor where there is one. Otherwise it is a d′ that the
site already accepts: that of a like scanner, or the scanner's own before it rose.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median, stdev

import numpy as np
import sqlalchemy as sa

from reconiq.acquisition.words import listed
from reconiq.fleet.drift import overview
from reconiq.fleet.drift.headers import day
from reconiq.fleet.drift.lineup import Lineup, Row, smoothing_in
from reconiq.fleet.drift.scales import SIZE
from reconiq.fleet.drift.shifts import INSTANT
from reconiq.fleet.drift.sides import FEWEST_EXAMS, Side, side_of
from reconiq.fleet.limits.levels import ALL_SIZES, Band, Limits
from reconiq.fleet.review.doubts import EARLIER, doubts, dprime_of, name_of, waste_in
from reconiq.fleet.review.exams import Exam
from reconiq.fleet.review.period import Period
from reconiq.report import Measure
from reconiq.scoring import dose_advice as rules
from reconiq.scoring.dose_advice import Arm, DoseAdvice

KEPT_ABOVE = 0.95  # the share of exams that a saving leaves at or above the floor
_KEPT_Z = 1.645  # the normal quantile of that share
_FEWEST_IN_A_BAND = 3  # the median of fewer exams could rest on one mishap
# The rules reach no further than this, so a scanner with more to spare is advised to take only this step.
_LARGEST_MARGIN = 0.99 * rules.LINEAR_EXPONENT.value * math.log(rules.LARGEST_DOSE_RATIO)


@dataclass(frozen=True)
class Saving:
    """cut: the share of the present dose that could go, with its 95% interval.

    target: the d′ that would remain, in words.
    exams: how many of the period's exams it bears on.
    mgy: the cut times their number and their present mean `quantity`; None where no dose is stated. The mean
        leaves out exams that are far from their chart, since a change of protocol does not prevent a mishap.
    sizes: the patients that it is for, in words, if the floors do not cover every size.
    """

    cut: Measure
    target: str
    exams: int
    mgy: float | None
    quantity: str | None
    sizes: str | None = None

    @property
    def terms(self) -> str:
        """What follows the cut, to the end of the advice."""
        if self.sizes:
            return f" for patients of {self.sizes} only, which keeps {self.target}. The cut is not for other sizes."
        return f", which keeps {self.target}."


@dataclass(frozen=True)
class Outlook:
    """Either a `saving`, or the `reason` that there is none. `waste` tells of a dose that bought no d′."""

    saving: Saving | None = None
    reason: str | None = None
    waste: str | None = None


def outlooks(
    connection: sa.Connection, protocol_id: int, period: Period, exams: dict[int, list[Exam]], limits: Limits
) -> dict[int, Outlook]:
    """The outlook of each scanner in `exams`, from its last steady state in the period, on its commonest chart."""
    found = dict.fromkeys(exams, Outlook(reason=f"it needs {FEWEST_EXAMS} exams with a d′"))
    charts = {chart.id: chart for chart in overview.charts(connection, protocol_id=protocol_id)}
    alike: dict[tuple[str, str], list[Side]] = defaultdict(list)
    for scanner_id, its in exams.items():
        used = Counter(exam.series.chart_id for exam in its if exam.series and "dprime" in exam.values)
        for chart_id, count in used.most_common(1):
            if count >= FEWEST_EXAMS and (chart := charts.get(chart_id)) and chart.scanner_id == scanner_id:
                alike[chart.anatomy, chart.phase] += _states(connection, chart, period)
    for sides in alike.values():
        lineup = Lineup(connection, sides)
        for row in (row for row in lineup.rows if row.side.label != EARLIER):
            found[row.scanner_id] = _outlook(lineup, row, exams[row.scanner_id], limits)
    return found


def _states(connection: sa.Connection, chart: overview.ChartSummary, period: Period) -> Iterator[Side]:
    """The chart at the end of the period, just before that state began, and just before the period began."""
    present = side_of(connection, chart, since=period.start, until=period.end)
    yield present
    seen = set()
    for end in [*(point.acquired_at for point in present.exams[:1]), period.start]:
        # Alerts already divide the past into states, and a search for further steps would double the review's time.
        span = period.before.start, end - INSTANT
        side = side_of(connection, chart, EARLIER, *span, find_steps=False)
        if len(side.exams) >= FEWEST_EXAMS and side.last_at not in seen:
            seen.add(side.last_at)
            yield side


def _outlook(lineup: Lineup, row: Row, exams: list[Exam], limits: Limits) -> Outlook:
    if "dprime" not in row.measures:
        lacking = f"it {row.reason}" if row.reason else "too few of its latest exams have a d′ of their own"
        return Outlook(reason=lacking)
    arm = smoothing_in(row.side) or lineup.arm(row)
    if isinstance(arm, str):
        return Outlook(reason=arm)
    measured = [each for each in lineup.rows if each is not row and "dprime" in each.measures]
    peers = [each for each in measured if each.side.label != EARLIER]
    past = [each for each in measured if each.side.chart is row.side.chart]
    charted = [exam for exam in exams if exam.series and exam.series.chart_id == row.side.chart.id]
    ids = {point.result_id for point in row.side.exams}
    present = [exam for exam in charted if exam.series and exam.series.result_id in ids]

    advice, target = _accepted(lineup, row, peers, past)
    margins = _margins(row, present, limits)
    share, sizes = 1.0, None
    if floored := sum(map(len, margins.values())):
        to_floor = _to_floor(arm, margins)
        doubt = next(filter(None, doubts(lineup, row, arm, [*past, *peers])), None)
        # Where the margin over the floor is in doubt, a like scanner can still vouch for a part of it.
        if to_floor.change and doubt and not _saves(advice) and _saves(to_floor):
            advice = DoseAdvice(withheld=doubt)
        elif not (
            doubt and advice.change and to_floor.change and to_floor.change.value < advice.change.value
        ):
            advice, target = to_floor, f"{KEPT_ABOVE:.0%} of exams at or above the quality floor"
            share = floored / sum("dprime" in exam.values for exam in present)
            # Nothing is known of what the other patients need, so the cut must not be read as theirs too.
            floors = [each.band for each in limits.of(row.side.chart.protocol_id) if "dprime" in each.values]
            if not _cover_all(floors):
                sizes = listed([band.title for band in sorted(margins, key=lambda band: band.span)])

    waste = next(filter(None, (waste_in(lineup, row, arm, other) for other in [*past, *peers])), None)
    if not (advice.change and _saves(advice)):
        return Outlook(
            reason=advice.withheld or f"it has no dose to spare if it is to keep {target}", waste=waste
        )
    cut = Measure(-advice.change.value, -advice.change.high, -advice.change.low)
    count = round(share * len(charted))
    usual = [exam for exam in present if not exam.far and (not sizes or _margins(row, [exam], limits))]
    for quantity in ("ssde_mgy", "ctdivol_mgy"):
        doses = [
            exam.values[quantity]
            for exam in usual
            if quantity in exam.values and (quantity == "ssde_mgy" or exam.phantom_cm == row.phantom_cm)
        ]
        if 2 * len(doses) > len(usual):
            return Outlook(
                Saving(cut, target, count, cut.value * count * fmean(doses), quantity, sizes), waste=waste
            )
    return Outlook(Saving(cut, target, count, None, None, sizes), waste=waste)


def _cover_all(bands: list[Band]) -> bool:
    reached_mm = ALL_SIZES.span[0]
    for low, high in sorted(band.span for band in bands):
        if low <= reached_mm:
            reached_mm = max(reached_mm, high)
    return reached_mm == ALL_SIZES.span[1]


def _saves(advice: DoseAdvice) -> bool:
    return advice.change is not None and advice.change.high < 0


def _accepted(lineup: Lineup, row: Row, peers: list[Row], past: list[Row]) -> tuple[DoseAdvice, str]:
    """The advice to match the middle one of its like scanners or, if that saves nothing, its own earlier self.

    Of two middle ones the higher d′ is taken, and a state that was under an alert is never a target.
    """
    answers = []
    for references in (peers, past):
        sound = sorted((each for each in references if not each.side.alert), key=dprime_of)
        advised = [(lineup.advise(each, row), each) for each in sound]
        if allowed := [(advice, each) for advice, each in advised if advice.change]:
            advice, reference = allowed[len(allowed) // 2]
            own = reference.side.label == EARLIER
            target = (
                f"the d′ it had up to {day(reference.side.last_at)}"
                if own
                else f"the d′ of {reference.scanner}"
            )
            answers.append((advice, target))
        elif advised:
            advice, reference = advised[0]
            answers.append((DoseAdvice(withheld=f"against {name_of(reference)}, {advice.withheld}"), ""))
    answers.append(
        (DoseAdvice(withheld="there is no quality floor for it, and no like scanner to match"), "")
    )
    return next((answer for answer in answers if _saves(answer[0])), answers[0])


def _margins(row: Row, exams: Sequence[Exam], limits: Limits) -> dict[Band, list[float]]:
    """The logarithm of each exam's d′ over its floor, by size band."""
    margins: dict[Band, list[float]] = defaultdict(list)
    for exam in exams:
        dprime = {"dprime": exam.values.get("dprime") or None}
        for check in limits.check(row.side.chart.protocol_id, exam.values.get(SIZE), dprime):
            margins[check.band].append(math.log(check.value / check.limit))
    return margins


def _to_floor(arm: Arm, margins: dict[Band, list[float]]) -> DoseAdvice:
    """The advice that leaves nearly all exams above the floor, in all sizes together and in each common size band."""
    pooled = [margin for each in margins.values() for margin in each]
    if len(pooled) < FEWEST_EXAMS:
        return DoseAdvice(
            withheld=f"fewer than {FEWEST_EXAMS} of its latest exams have a floor for their size"
        )
    spare = []
    for group in [each for each in margins.values() if len(each) >= FEWEST_EXAMS] or [pooled]:
        sd, count = stdev(group), len(group)
        # A few exams seldom show the tail, so a normal distribution's is taken where that is lower.
        seen = (float(np.quantile(each, 1 - KEPT_ABOVE)) for each in (group, pooled))
        lowest = min(fmean(group) - _KEPT_Z * sd, *seen)
        spare.append((lowest, 1.96 * sd * math.sqrt(1 / count + _KEPT_Z**2 / (2 * count - 2))))
    margin, error = min(spare)
    # The largest patients are often too few to count in the 5%, and a cut must not take them all below their floor.
    medians = [median(each) for each in margins.values() if len(each) >= _FEWEST_IN_A_BAND]
    margin = min(margin, _LARGEST_MARGIN, *medians)
    target = Measure(*(arm.dprime.value * math.exp(side * error - margin) for side in (0, -1, 1)))
    return rules.advise(replace(arm, dprime=target, dose=None), arm)
