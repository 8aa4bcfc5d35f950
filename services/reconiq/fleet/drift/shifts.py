"""The shifts in a chart, as a function of its exams and of people's decisions alone.

A `Course` takes the exams in order of time, and each decision after the exam that it is tied to. It reads neither
the clock nor stored alerts, so it cannot matter when an exam was stored, merged or rescored.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import Row

from reconiq.fleet.decisions import Action
from reconiq.fleet.drift import ewma
from reconiq.fleet.drift.points import Point
from reconiq.fleet.drift.scales import ARTEFACTS
from reconiq.fleet.drift.traces import Fault, Key, Past, Traces
from reconiq.fleet.drift.verdict import Step, Verdict

LIVE_RUN = 4  # a shift is live once this many live exams in a row bear it out
INSTANT = timedelta(microseconds=1)
_REFINED_EXAMS = 30  # a shift's wording is worked out again until it is this long

Decision = Row[Any]
"""A row of `decisions`, with `after`, the time of the exam that it is tied to."""


class Outcome(StrEnum):
    RECOVERED = "recovered"
    MENDED = "mended"
    INTENDED = "intended"
    WORSENED = "worsened"  # it grew after it was acknowledged, and a new shift took its place
    # No course ends a shift in these two ways. They end an alert whose shift the course no longer finds.
    JOINED = "joined"
    WITHDRAWN = "withdrawn"


@dataclass(frozen=True)
class Shift:
    """A lasting `Step`, and what became of it. Every time is a time on the chart.

    found_at, closed_at: when the course raised it and ended it.
    until: when the scanner was sound again. It is None if the change was intended, or went on as a worse one.
    worse: it took the place of an acknowledged shift.
    unwatched: the measures that moved and have had a new method or model since. Their new traces cannot tell
        when the shift is over, so it cannot end by itself.
    peaks: the size of each measure's largest known change.
    acknowledgement: the id of the decision that acknowledged it.
    """

    since: datetime
    moved: dict[str, str]
    changes: list[str]
    traces: tuple[Key, ...]
    found_at: datetime
    closed_at: datetime | None = None
    until: datetime | None = None
    outcome: Outcome | None = None
    live: bool = False
    worse: bool = False
    unwatched: list[str] = field(default_factory=list)
    peaks: dict[str, float] = field(default_factory=dict)
    acknowledgement: int | None = None


def past_of(shifts: Sequence[Shift], decisions: Sequence[Decision]) -> Past:
    """What baselines must allow for after these shifts and decisions, which are both in order."""
    starts = [
        min(each.since or datetime.max, each.after + INSTANT)
        for each in decisions
        if each.action == Action.INTENDED
    ]
    faults = (
        Fault(shift.since, shift.until or datetime.max, shift.traces)
        for shift in shifts
        if shift.until or not shift.outcome
    )
    repairs = (each.after + INSTANT for each in decisions if each.action == Action.MENDED)
    return Past(starts[-1] if starts else datetime.min, tuple(faults), tuple(repairs))


class Course:
    """A chart's `closed` shifts, its `open` one and the decisions `made`, as they stand at one of its exams."""

    def __init__(self, traces: Traces, closed: list[Shift], open: Shift | None, made: list[Decision]) -> None:
        self.closed, self.open, self.made = closed, open, made
        self._traces = traces

    @property
    def shifts(self) -> list[Shift]:
        return [*self.closed, self.open] if self.open else self.closed

    @property
    def past(self) -> Past:
        return past_of(self.shifts, self.made)

    def verdict(self, exams: Sequence[Point]) -> Verdict:
        return Verdict(exams, self._traces.of(exams[-1], self.past))

    def decide(self, decision: Decision, exams: Sequence[Point]) -> None:
        """Take a decision that was made after the last of these exams."""
        self.made.append(decision)
        at = exams[-1].acquired_at + INSTANT
        if decision.action == Action.ACKNOWLEDGE:
            if self.open and not self.open.acknowledgement:
                self.open = replace(self.open, acknowledgement=decision.id)
        elif decision.action == Action.MENDED:
            self._close(Outcome.MENDED, at, until=decision.after + INSTANT)
        elif decision.action == Action.INTENDED:
            self._close(Outcome.INTENDED, at)
            self.see(exams, at)
        elif decision.action == Action.HANDOVER and not self.open:
            given = decision.shift
            self.open = Shift(decision.since, traces=(), found_at=at, unwatched=list(given["moved"]), **given)

    def see(self, exams: Sequence[Point], at: datetime) -> Verdict:
        """Take the last of these exams: raise, reword or end a shift."""
        verdict = self.verdict(exams)
        shift = self.open = self.open and _handed_over(self.open, verdict)
        if (verdict.severity or 0) >= 1:
            shift = self.open = self._borne_out(verdict, at)
            if all(point.live for point in exams[-LIVE_RUN:]):
                self.open = replace(shift, live=True)
        elif shift and not shift.unwatched and verdict.has_recovered(shift.moved):
            self._close(Outcome.RECOVERED, at, until=exams[-1].acquired_at)
        # If no measure that moved is watched any more, live exams could never bear the shift out.
        if self.open and exams[-1].live and len(self.open.unwatched) == len(self.open.moved) > 0:
            self.open = replace(self.open, live=True)
        return verdict

    def _borne_out(self, verdict: Verdict, at: datetime) -> Shift:
        """The open shift, given a verdict that is out of the limits."""
        shift = self.open
        if shift is None or (
            not (shift.unwatched or shift.worse) and verdict.exams_since(shift.since) <= _REFINED_EXAMS
        ):
            step = verdict.step(max((each.until for each in self.closed if each.until), default=datetime.min))
            shift = replace(shift, **step._asdict()) if shift else self._raised(step, at)
        elif not shift.acknowledgement:
            shift = replace(shift, moved=shift.moved | verdict.withheld | verdict.recurring)
        elif _has_worsened(shift, verdict):
            step = verdict.worsening(Step(shift.since, shift.moved, shift.changes, shift.traces))
            self._close(Outcome.WORSENED, at)
            shift = Shift(*step, found_at=at, worse=True, unwatched=shift.unwatched)
        else:
            return shift
        peaks = {
            name: max(abs(level.change), shift.peaks.get(name, 0)) for name, level in verdict.levels.items()
        }
        return replace(shift, peaks=shift.peaks | peaks)

    def _raised(self, step: Step, at: datetime) -> Shift:
        """A new shift. If other exams once showed it sooner, someone may already have acknowledged it."""
        start = max([step.since, *(each.closed_at for each in self.closed if each.closed_at)])
        known = (each.id for each in self.made if each.action == Action.ACKNOWLEDGE and each.after >= start)
        return Shift(*step, found_at=at, acknowledgement=next(known, None))

    def _close(self, outcome: Outcome, at: datetime, until: datetime | None = None) -> None:
        if self.open:
            self.closed.append(replace(self.open, outcome=outcome, closed_at=at, until=until))
            self.open = None


def _handed_over(shift: Shift, verdict: Verdict) -> Shift:
    """Hand an open shift to any new trace that can now judge it, and note the measures that none can."""
    traces, peaks = list(shift.traces), dict(shift.peaks)
    for name in (*verdict.levels, *(kind for kind in ARTEFACTS if kind in verdict.severities)):
        # A trace must hold the exams since the onset too, or its few sound ones would pass for a recovery.
        if verdict.is_blind_to(traces, name) and verdict.exams_since(shift.since, name) >= min(
            verdict.exams_since(shift.since), ewma.MIN_BASELINE
        ):
            traces.append(verdict.stretches[name].key)
            # The new version may put the same fault at another size, which must not count as worsening.
            if level := verdict.levels.get(name):
                peaks[name] = max(abs(level.change), peaks.get(name, 0))
    unwatched = [name for name in shift.moved if verdict.is_blind_to(traces, name)]
    return replace(shift, traces=tuple(traces), peaks=peaks, unwatched=unwatched)


def _has_worsened(shift: Shift, verdict: Verdict) -> bool:
    seen = (name for name in verdict.levels if not verdict.is_blind_to(shift.traces, name))
    newly_withheld = not verdict.withheld.items() <= shift.moved.items()
    newly_seen = not verdict.recurring.keys() <= shift.moved.keys()
    return (
        newly_withheld or newly_seen or verdict.is_beyond({name: shift.peaks.get(name, 0) for name in seen})
    )
