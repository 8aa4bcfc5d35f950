"""Reading alerts, acknowledging them and writing notes on them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from reconiq.acquisition.words import listed
from reconiq.database.engine import Database, row_by_id
from reconiq.errors import InvalidInput, NotFound
from reconiq.fleet import names
from reconiq.fleet.catalog import LOCK
from reconiq.fleet.decisions import Action, decisions, record
from reconiq.fleet.drift import points, tables
from reconiq.fleet.drift.coils import scope_of
from reconiq.fleet.drift.headers import day
from reconiq.fleet.drift.judging import judge
from reconiq.fleet.drift.scales import DOSE, FOLLOWED, STATED_DOSE, TRACED
from reconiq.fleet.drift.shifts import Outcome
from reconiq.fleet.tables import protocols, scanners
from reconiq.fleet.words import revealed

_INHERITED = (
    "The method or model for {} has changed since, and the new one cannot tell when this is over: "
    "rescore past exams, or reset the baseline once the scanner is sound."
)
_SMOOTHED = (
    "The headers state no more dose, so this may be smoothing or an undeclared denoiser, which can hide faint "
    "lesions. It is no improvement until a phantom confirms it."
)
_WASTED = "Patients may be getting more dose for no better images, unless the scanner misstates it."
_MASKED = (
    "Fewer photons should have shown in the images, so they may be smoothed or denoised, which can hide faint "
    "lesions. It is no saving until a phantom confirms it."
)

NAMED_ALERTS = (
    sa.select(
        tables.alerts,
        *(tables.charts.c[name] for name in ("scanner_id", "role", "phase", "coil", "superseded")),
        names.SCANNER.label("scanner"),
        names.PROTOCOL.label("protocol"),
    )
    .join_from(tables.alerts, tables.charts)
    .join(scanners, scanners.c.id == tables.charts.c.scanner_id)
    .join(protocols, protocols.c.id == tables.charts.c.protocol_id)
)


@dataclass(frozen=True)
class Note:
    """Something that a person did about an alert, with any text that they wrote."""

    at: datetime | None
    actor: str | None
    action: Action
    text: str | None


@dataclass(frozen=True)
class Alert:
    """A shift in one chart.

    live: False while only backfilled exams or priors show the shift; nobody is notified of those.
    scope: for an open MR alert, a sentence on whether the scanner's other coils moved too.
    present_from: where the shift's present size began, which is after `since` if it has worsened.
    unwatched: the measures that moved and have had a new method or model since, as an alert words them.
    notes: the decisions on this alert, but for the acknowledgement that it shows itself. The oldest is first.
    """

    id: int
    chart_id: int
    scanner_id: int
    scanner: str
    protocol: str
    role: str
    phase: str
    coil: str
    live: bool
    superseded: bool
    since: datetime
    present_from: datetime
    outcome: Outcome | None
    until: datetime | None
    moved: list[str]
    changes: list[str]
    scope: str | None
    raised_at: datetime
    ended_at: datetime | None
    acknowledged_at: datetime | None
    acknowledged_by: str | None
    note: str | None
    unwatched: list[str]
    notes: list[Note]
    inherited: bool  # some measure is unwatched, so the alert cannot end by itself

    @property
    def status(self) -> Literal["firing", "acknowledged", "superseded", "resolved"]:
        if self.ended_at:
            return "resolved"
        return "superseded" if self.superseded else "acknowledged" if self.acknowledged_at else "firing"

    @property
    def message(self) -> str:
        return f"{self.scanner}, {self.protocol}, {self.role}: {self.finding}"

    @property
    def finding(self) -> str:
        """The message without the name of the chart."""
        moved = listed([part for text in self.moved for part in text.split(" and ")]) or "quality moved"
        cause = f"In the headers, {'; '.join(self.changes)}" if self.changes else "The headers show no change"
        found = f"{moved} since {day(self.since)}. {cause}."
        return " ".join(filter(None, [found, self.scope, self.advice]))

    @property
    def looks_smoothed(self) -> bool:
        """Whether the images look better although no more dose is stated."""
        better = (f"{FOLLOWED['noise_hu'].noun} fell", f"{FOLLOWED['dprime'].noun} rose")
        more_dose = any(text.startswith(f"{STATED_DOSE.noun} rose") for text in self.changes)
        return any(text.startswith(better) for text in self.moved) and not more_dose

    @property
    def advice(self) -> str | None:
        if self.ended_at:
            return None
        inherited = _INHERITED.format(" and ".join(self.unwatched))
        wasted, masked = (
            any(text.startswith(f"{DOSE} {way}") and "did not" in text for text in self.moved)
            for way in ("rose", "fell")
        )
        advice = {_WASTED: wasted, _MASKED: masked, _SMOOTHED: self.looks_smoothed, inherited: self.inherited}
        return " ".join(text for text, applies in advice.items() if applies) or None


def alert_from_row(connection: sa.Connection, row: sa.Row[Any], made: Sequence[sa.Row[Any]] = ()) -> Alert:
    """`row` is from `NAMED_ALERTS`, and `made` holds rows of `decisions`."""
    own = (each for each in made if each.alert_id == row.id)
    others = (each for each in own if (each.action, each.at) != (Action.ACKNOWLEDGE, row.acknowledged_at))
    values = {
        **row._mapping,
        **revealed(connection, {"changes": row.changes, "role": row.role}),
        "moved": [row.moved[name] for name in TRACED if name in row.moved],
        "present_from": row.found_at if row.worse else row.since,
        "outcome": row.outcome and Outcome(row.outcome),
        "unwatched": [scale.noun for name, scale in TRACED.items() if name in row.unwatched],
        "scope": scope_of(connection, row),
        "inherited": bool(row.unwatched),
        "notes": [Note(each.at, each.actor, Action(each.action), each.note) for each in others],
    }
    return Alert(**{field.name: values[field.name] for field in fields(Alert)})


def alerts(
    connection: sa.Connection,
    scanner_id: int | None = None,
    chart_id: int | None = None,
    active: bool = True,
    limit: int = 100,
    firing: bool = False,
) -> list[Alert]:
    """The newest first. Without `active`, those that have ended or whose chart is superseded too.

    With `firing`, only the live ones that nobody has acknowledged.
    """
    query = NAMED_ALERTS.order_by(tables.alerts.c.id.desc()).limit(limit)
    for column, wanted in ((tables.charts.c.scanner_id, scanner_id), (tables.alerts.c.chart_id, chart_id)):
        if wanted is not None:
            query = query.where(column == wanted)
    if active:
        query = query.where(tables.alerts.c.ended_at.is_(None), ~tables.charts.c.superseded)
    if firing:
        query = query.where(tables.alerts.c.live, tables.alerts.c.acknowledged_at.is_(None))
    rows = connection.execute(query).all()
    on_these = sa.select(decisions).where(decisions.c.alert_id.in_([row.id for row in rows]))
    made = connection.execute(on_these.order_by(decisions.c.id)).all() if rows else []
    return [alert_from_row(connection, row, made) for row in rows]


def acknowledge(database: Database, alert_id: int, by: str | None = None, note: str | None = None) -> None:
    """Record that someone knows. The alert stays until the chart recovers or is reset.

    If the alert has meanwhile ended, the name and note are kept, but any newer alert on its chart still fires.
    """
    with database.write(lock=LOCK) as connection:
        alert = _alert(connection, alert_id)
        summary = f"Acknowledged the alert on {alert.scanner}, {alert.protocol}, {alert.role}"
        [last] = points.latest(connection, alert.chart_id, 1)
        result_id = None if alert.ended_at else last.result_id
        record(connection, Action.ACKNOWLEDGE, summary, by, note, alert_id=alert_id, result_id=result_id)
        judge(connection, points.Changes({alert.chart_id: last.acquired_at}))


def add_note(database: Database, alert_id: int, by: str | None, note: str) -> None:
    if not note.strip():
        raise InvalidInput("the note is empty")
    with database.write(lock=LOCK) as connection:
        alert = _alert(connection, alert_id)
        summary = f"Wrote on the alert on {alert.scanner}, {alert.protocol}, {alert.role}"
        record(connection, Action.NOTE, summary, by, note, alert_id=alert_id)


def _alert(connection: sa.Connection, alert_id: int) -> sa.Row[Any]:
    if alert := row_by_id(connection, NAMED_ALERTS, tables.alerts.c.id, alert_id):
        return alert
    raise NotFound(f"there is no alert {alert_id}")
