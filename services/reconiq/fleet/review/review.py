"""Putting a review together: a section for each protocol, a line for each scanner, and the list of what to do."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import sqlalchemy as sa

from reconiq.fleet import names, tables
from reconiq.fleet.drift.alerts import NAMED_ALERTS, Alert, alert_from_row
from reconiq.fleet.drift.scales import DOSE, SIZE
from reconiq.fleet.drift.sides import FEWEST_EXAMS
from reconiq.fleet.drift.tables import alerts, charts, reconstructions
from reconiq.fleet.limits.levels import Check, Limit, Limits
from reconiq.fleet.review.exams import Exam, census, exams_of
from reconiq.fleet.review.figures import Figure, Tally, figures, tally
from reconiq.fleet.review.outliers import Outlier, outliers
from reconiq.fleet.review.period import Period
from reconiq.fleet.review.plots import Plot, plots
from reconiq.fleet.review.savings import Outlook, Saving, outlooks
from reconiq.fleet.words import revealed
from reconiq.volume import Modality

# These shares are our own choices. At the first, a scanner's median exam is above the reference level.
MOST_ABOVE = 0.5
MOST_BELOW = 0.1
ALL_SCANNERS = "All scanners"


@dataclass(frozen=True)
class Line:
    """One scanner's exams of a protocol or, without a `scanner_id`, those of all its scanners.

    techniques: the reconstructions behind the figures of quality, the commonest first.
    alerts: the drift alerts that began by the end of the period, and are still open.
    """

    scanner_id: int | None
    scanner: str
    techniques: list[str]
    now: Tally
    before: Tally
    figures: list[Figure]
    outlook: Outlook
    alerts: list[Alert]

    def of(self, quantity: str) -> list[Figure]:
        return [figure for figure in self.figures if figure.quantity == quantity]


@dataclass(frozen=True)
class Section:
    """`total` is the line of all its scanners, which is its only line if it has one scanner."""

    protocol_id: int
    protocol: str
    modality: str
    lines: list[Line]
    total: Line
    limits: list[Limit]
    plots: list[Plot]
    outliers: list[Outlier]

    @property
    def rows(self) -> list[Line]:
        return [*self.lines, self.total] if self.lines[1:] else self.lines


class Action(NamedTuple):
    section: Section
    line: Line
    text: str
    saving: Saving | None = None


@dataclass(frozen=True)
class Review:
    """scope: the names of the one protocol and the one scanner that it is confined to, if it is.

    undated, unnamed: the exams that are left out, for want of a sound date, or of a scanner and a protocol.
    """

    period: Period
    made_on: date
    protocol_id: int | None
    scanner_id: int | None
    scope: list[str]
    sections: list[Section]
    undated: int
    unnamed: int

    @property
    def actions(self) -> list[Action]:
        """The savings, the largest first, and then the findings for which the rules allow no figure."""
        lines = [(section, line) for section in self.sections for line in section.lines]
        savings = [(each, line, line.outlook.saving) for each, line in lines if line.outlook.saving]
        savings.sort(key=lambda each: (-(each[2].mgy or 0), -each[2].cut.value * each[2].exams))
        actions = [
            Action(
                section,
                line,
                f"Lower the dose by about {saving.cut.value:.0%}{saving.terms}",
                saving,
            )
            for section, line, saving in savings
        ]
        lines.sort(key=lambda each: (not _dose_rose(each[1]), -each[1].now.exams))
        for finding in (_waste, _drifted, _below, _above):
            actions += [Action(section, line, text) for section, line in lines if (text := finding(line))]
        return actions


def _dose_rose(line: Line) -> bool:
    return any(text.startswith(f"{DOSE} rose") for alert in line.alerts for text in alert.moved)


def _waste(line: Line) -> str | None:
    return line.outlook.waste and f"Find out why the dose buys so little: {line.outlook.waste}."


def _drifted(line: Line) -> str | None:
    """A recent shift hardly moves a period's medians, and has too few exams for the rules."""
    found = (f"Look into the open alert ({alert.role}): {alert.finding}" for alert in line.alerts)
    return " ".join(found) or None


def _below(line: Line) -> str | None:
    outside, judged = line.now.below
    if judged >= FEWEST_EXAMS and outside > MOST_BELOW * judged:
        return f"Check the image quality: {outside:,} of {judged:,} exams are below the quality floor."
    return None


def _above(line: Line) -> str | None:
    outside, judged = line.now.above
    if judged >= FEWEST_EXAMS and outside > MOST_ABOVE * judged and not line.outlook.saving:
        reason = f" No saving is given: {line.outlook.reason}." if line.outlook.reason else ""
        return f"Review the dose: {outside:,} of {judged:,} exams are above a reference level.{reason}"
    return None


def review(
    connection: sa.Connection, period: Period, protocol_id: int | None = None, scanner_id: int | None = None
) -> Review:
    """The review of every protocol and scanner, or of one. The busiest protocol is first, and CT is before MR."""
    counts = [
        row
        for row in census(connection, period)
        if protocol_id in (None, row.protocol_id) and scanner_id in (None, row.scanner_id)
    ]
    named = [row for row in counts if row.protocol_id and row.scanner_id]
    wanted = {row.protocol_id for row in named if row.dated}
    reader = _Reader(connection, period, scanner_id)
    protocols = connection.execute(
        sa.select(tables.protocols.c.id, names.PROTOCOL, tables.protocols.c.modality)
    ).all()
    sections = [section for row in protocols if row.id in wanted and (section := reader.section(*row))]
    sections.sort(key=lambda each: (each.modality, -each.total.now.exams, each.protocol))
    scope = [name for each, name, _ in protocols if each == protocol_id]
    scope += [reader.scanners[scanner_id]] if scanner_id else []
    undated = sum(row.exams for row in named if not row.dated)
    unnamed = sum(row.exams for row in counts) - sum(row.exams for row in named)
    return Review(period, date.today(), protocol_id, scanner_id, scope, sections, undated, unnamed)


class _Reader:
    """Reads one protocol at a time, so that only that protocol's exams are in memory."""

    def __init__(self, connection: sa.Connection, period: Period, scanner_id: int | None) -> None:
        self._connection, self._period, self._scanner_id = connection, period, scanner_id
        self._limits = Limits.load(connection)
        self.scanners: dict[int, str] = self._mapping(tables.scanners.c.id, names.SCANNER)
        self._techniques = revealed(
            connection, self._mapping(reconstructions.c.id, reconstructions.c.technique)
        )

    def _mapping(self, key: sa.ColumnElement[int], text: sa.ColumnElement[str]) -> dict[int, str]:
        return {row[0]: row[1] for row in self._connection.execute(sa.select(key, text))}

    def section(self, protocol_id: int, protocol: str, modality: str) -> Section | None:
        now, before = (self._by_scanner(protocol_id, each) for each in (self._period, self._period.before))
        # A scanner that is reviewed alone is still set against the others.
        is_ct = modality == Modality.CT
        outlook = outlooks(self._connection, protocol_id, self._period, now, self._limits) if is_ct else {}
        shown = sorted(
            (each for each in now | before if self._scanner_id in (None, each)),
            key=lambda each: names.name_order(self.scanners[each]),
        )
        all_now, all_before = (
            [exam for each in shown for exam in side.get(each, [])] for side in (now, before)
        )
        if not all_now:
            return None
        checks = {
            exam.study_uid: self._limits.check(
                protocol_id, exam.values.get(SIZE), exam.values, exam.phantom_cm
            )
            for exam in all_now + all_before
        }
        open_ = self._open_alerts(protocol_id)
        lines = [
            self._line(each, now.get(each, []), before.get(each, []), checks, outlook.get(each), open_[each])
            for each in shown
        ]
        total = self._line(None, all_now, all_before, checks, None, []) if lines[1:] else lines[0]
        far = [found for each in shown for found in outliers(now.get(each, []), self.scanners[each], checks)]
        far.sort(key=lambda outlier: -outlier.severity)
        drawn = plots([now.get(each, []) for each in shown], far, self._limits, protocol_id)
        return Section(
            protocol_id, protocol, modality, lines, total, self._limits.of(protocol_id), drawn, far
        )

    def _open_alerts(self, protocol_id: int) -> defaultdict[int, list[Alert]]:
        query = NAMED_ALERTS.where(charts.c.protocol_id == protocol_id, ~charts.c.superseded)
        query = query.where(alerts.c.ended_at.is_(None), alerts.c.since <= self._period.end)
        found = defaultdict(list)
        for row in self._connection.execute(query.order_by(alerts.c.since)).all():
            found[row.scanner_id].append(alert_from_row(self._connection, row))
        return found

    def _by_scanner(self, protocol_id: int, period: Period) -> dict[int, list[Exam]]:
        exams = defaultdict(list)
        for exam in exams_of(self._connection, protocol_id, period):
            exams[exam.scanner_id].append(exam)
        return dict(exams)

    def _line(
        self,
        scanner_id: int | None,
        now: list[Exam],
        before: list[Exam],
        checks: dict[str, list[Check]],
        outlook: Outlook | None,
        open_alerts: list[Alert],
    ) -> Line:
        used = Counter(self._techniques.get(exam.series.reconstruction_id) for exam in now if exam.series)
        techniques = [technique for technique, _ in used.most_common() if technique and scanner_id]
        scanner = self.scanners[scanner_id] if scanner_id else ALL_SCANNERS
        tallies = tally(now, checks), tally(before, checks)
        return Line(
            scanner_id, scanner, techniques, *tallies, figures(now, before), outlook or Outlook(), open_alerts
        )
