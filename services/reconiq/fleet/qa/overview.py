"""Each scanner's latest phantom scans, and whether the next is overdue."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from enum import StrEnum
from itertools import groupby

import sqlalchemy as sa

from reconiq.fleet import names
from reconiq.fleet.drift.silence import silent_scanners
from reconiq.fleet.qa.scans import PHANTOMS, SCORED, UNLIMITED, Run, runs_of
from reconiq.fleet.qa.tables import qa_alerts
from reconiq.fleet.qa.tolerances import DEFAULT_INTERVAL_DAYS, INTERVAL, Tolerances
from reconiq.fleet.tables import protocols, results, scanners
from reconiq.report import Outcome

_OPEN = sa.select(qa_alerts).where(qa_alerts.c.ended_at.is_(None))


class Standing(StrEnum):
    """The worst first."""

    FAIL = "fail"
    OVERDUE = "overdue"
    NOT_ASSESSED = "not assessed"
    NO_SCAN = "no phantom scan"
    PASS = "pass"
    RETIRED = "out of use"


@dataclass(frozen=True)
class Schedule:
    """last_scans: when each protocol last scanned a phantom on this scanner, by the protocol's id.

    is_set: the site has set the interval, so it expects phantom scans even from a scanner that has sent none.
    """

    scanner_id: int
    scanner: str
    modality: str
    last_scans: dict[int, datetime]
    interval_days: int
    is_set: bool
    retired: bool

    @property
    def last_at(self) -> datetime | None:
        return max(self.last_scans.values(), default=None)

    @property
    def due_on(self) -> date | None:
        return self.last_at.date() + timedelta(days=self.interval_days) if self.last_at else None

    @property
    def overdue(self) -> bool:
        return not self.retired and (self.due_on < date.today() if self.due_on else self.is_set)


@dataclass(frozen=True)
class Check:
    """The runs of one protocol and set-up. Those with a limit, or that should have had one, come first."""

    protocol_id: int
    protocol: str
    setup: str
    runs: list[Run]

    @property
    def last_at(self) -> datetime:
        return max(run.readings[-1].at for run in self.runs)

    @property
    def lacks_water(self) -> bool:
        """Whether a uniform module read too far from 0 HU to be taken for water, as a gross fault would make it."""
        measures = {run.measure for run in self.runs}
        return "uniformity_hu" in measures and "water_hu" not in measures

    @property
    def standing(self) -> Standing:
        """A pass needs the latest scan to pass every measure that these scans are judged by."""
        if any(run.failures for run in self.runs):
            return Standing.FAIL
        if self.lacks_water:
            return Standing.NOT_ASSESSED
        judged = [run for run in self.runs if run.is_judged and not run.is_ring]
        passed = (
            run.readings[-1].verdict.outcome is Outcome.PASS
            and run.readings[-1].at.date() == self.last_at.date()
            for run in judged
        )
        return Standing.PASS if judged and all(passed) else Standing.NOT_ASSESSED


@dataclass(frozen=True)
class ScannerQa:
    """`checks` are the present ones: those that fail, or lie within one interval of the scanner's latest scan."""

    schedule: Schedule
    checks: list[Check]
    earlier: list[Check]

    @property
    def standing(self) -> Standing:
        standings = {check.standing for check in self.checks}
        if self.schedule.retired:
            return Standing.RETIRED
        if self.schedule.overdue:
            standings.add(Standing.OVERDUE)
        # A check that has no limit at all, such as a scan of a wire, neither earns a pass nor spoils one.
        if Standing.PASS in standings and not any(
            check.standing is Standing.NOT_ASSESSED and any(run.is_judged for run in check.runs)
            for check in self.checks
        ):
            standings.discard(Standing.NOT_ASSESSED)
        return min(standings, key=list(Standing).index, default=Standing.NO_SCAN)


def schedules(connection: sa.Connection, scanner_id: int | None = None) -> list[Schedule]:
    site = Tolerances.load(connection)
    scans = sa.select(results.c.scanner_id, results.c.protocol_id, sa.func.max(results.c.dated_at))
    scans = scans.where(PHANTOMS, SCORED).group_by(results.c.scanner_id, results.c.protocol_id)
    entries = sa.select(scanners, names.SCANNER.label("shown")).where(scanners.c.merged_into.is_(None))
    if scanner_id:
        scans = scans.where((results.c.scanner_id == scanner_id).is_(sa.true()))
        entries = entries.where(scanners.c.id == scanner_id)
    last: dict[int, dict[int, datetime]] = defaultdict(dict)
    for its_scanner, protocol_id, at in connection.execute(scans):
        last[its_scanner][protocol_id] = at
    retired = {each.scanner_id for each in silent_scanners(connection) if each.retired}
    found = []
    for row in sorted(connection.execute(entries), key=lambda row: names.name_order(row.shown)):
        interval = site.applying(row.modality, row.id).get(INTERVAL)
        days = int(interval.most or 0) if interval else DEFAULT_INTERVAL_DAYS
        found.append(
            Schedule(row.id, row.shown, row.modality, last[row.id], days, bool(interval), row.id in retired)
        )
    return found


def latest_qa(connection: sa.Connection, scanner_id: int | None = None) -> list[ScannerQa]:
    """Every scanner, or just one. The worst come first."""
    site = Tolerances.load(connection)
    shown = {row.id: row[1] for row in connection.execute(sa.select(protocols.c.id, names.PROTOCOL))}
    opened = {(row.scanner_id, row.protocol_id): row.since for row in connection.execute(_OPEN)}
    found = []
    for schedule in schedules(connection, scanner_id):
        checks = [
            Check(protocol_id, shown[protocol_id], setup, sorted(runs, key=_limits_first))
            for protocol_id in schedule.last_scans
            for setup, runs in groupby(
                runs_of(
                    connection,
                    site,
                    schedule.scanner_id,
                    protocol_id,
                    opened.get((schedule.scanner_id, protocol_id)),
                ),
                key=lambda run: run.setup,
            )
        ]
        checks.sort(key=lambda check: (check.standing is Standing.FAIL, check.last_at), reverse=True)
        newest = max((check.last_at for check in checks), default=datetime.max)
        present = [
            check
            for check in checks
            if (newest - check.last_at).days <= schedule.interval_days
            or (check.standing is Standing.FAIL and (schedule.scanner_id, check.protocol_id) in opened)
        ]
        found.append(ScannerQa(schedule, present, [check for check in checks if check not in present]))
    return sorted(found, key=lambda each: list(Standing).index(each.standing))


def _limits_first(run: Run) -> tuple[bool, bool]:
    return not run.is_judged, run.readings[-1].verdict == UNLIMITED
