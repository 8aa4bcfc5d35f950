"""Writing and reading standings."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from reconiq.acquisition.typed import TYPED_FIELDS
from reconiq.fleet.lending.standing import Member, Standing, Whose
from reconiq.fleet.lending.tables import standings
from reconiq.fleet.tables import SCANNER_TAGS, results, scanners
from reconiq.fleet.words import revealed
from reconiq.volume import Acquisition, Modality

_HISTORY = 12  # This many results of a scanner's history are lent from.
_OLDEST = timedelta(days=365)  # Both are our own choice. A physicist tests a scanner once a year.
_JSON = TypeAdapter(Standing)
_MEMBERS = (
    sa.select(
        *results.c["id", "study_uid", "series_uid", "stack", "label", "images", "scanner_id", "digest"],
        results.c.description,
        standings.c.standing,
    )
    .join_from(standings, results)
    .where(results.c.current)
)


def insert(connection: sa.Connection, result_id: int, dated_at: datetime, standing: Standing) -> None:
    connection.execute(
        standings.insert(), {"result_id": result_id, "dated_at": dated_at} | _columns(standing)
    )


def update(connection: sa.Connection, result_id: int, standing: Standing) -> None:
    connection.execute(standings.update().where(standings.c.result_id == result_id), _columns(standing))


def of_exam(connection: sa.Connection, study_uid: str | None) -> list[Member]:
    """The standings of an exam's current results. A series that names no study has no exam."""
    return _members(connection, _MEMBERS.where(results.c.study_uid == study_uid)) if study_uid else []


def scanner_of(connection: sa.Connection, made: Acquisition) -> int | None:
    """The id under which this scanner's results are filed, or None if it has none yet."""
    same = [
        sa.func.lower(scanners.c[tag]).is_not_distinct_from(
            sa.func.lower(sa.literal(getattr(made, tag), sa.Text))
        )
        for tag in SCANNER_TAGS
    ]
    filed_under = sa.select(sa.func.coalesce(scanners.c.merged_into, scanners.c.id))
    found: int | None = connection.scalar(filed_under.where(scanners.c.modality == Modality.CT, *same))
    return found


def history(
    connection: sa.Connection,
    match: sa.ColumnElement[bool],
    scanner_id: int,
    study_uid: str | None,
    when: datetime,
) -> list[Member]:
    """The scanner's latest matching results up to `when`, from other exams than this.

    If there are none, as at the start of a backfill, the first ones after it are given.
    """
    query = _MEMBERS.where(match, (results.c.scanner_id == scanner_id).is_(sa.true())).limit(_HISTORY)
    if study_uid:
        query = query.where(results.c.study_uid.is_distinct_from(study_uid))
    dated_at, span = standings.c.dated_at, min(_OLDEST, when - datetime.min)
    before = query.where(dated_at.between(when - span, when)).order_by(dated_at.desc(), results.c.series_uid)
    after = query.where(dated_at.between(when, when + _OLDEST)).order_by(dated_at, results.c.series_uid)
    return _members(connection, before) or _members(connection, after)


def _members(connection: sa.Connection, query: sa.Select[Any]) -> list[Member]:
    rows = connection.execute(query).all()
    descriptions = revealed(connection, [row.description for row in rows])
    return [
        Member(
            row.id,
            Whose(row.series_uid, row.label, row.images),
            row.stack,
            row.scanner_id,
            _described(_JSON.validate_python(row.standing), description),
            row.study_uid,
            row.digest,
        )
        for row, description in zip(rows, descriptions, strict=True)
    ]


def _described(standing: Standing, description: str | None) -> Standing:
    """A standing is stored without typed text, and is named by its result's description when it is read."""
    typed: dict[str, Any] = dict.fromkeys(TYPED_FIELDS) | {"description": description}
    return replace(standing, acquisition=replace(standing.acquisition, **typed))


def _columns(standing: Standing) -> dict[str, Any]:
    return {
        "resolution_key": standing.resolution and standing.resolution_key,
        "transfer_key": standing.insert_key if standing.insert else standing.pair and standing.transfer_key,
        "standing": _JSON.dump_python(_described(standing, None), mode="json"),
    }
