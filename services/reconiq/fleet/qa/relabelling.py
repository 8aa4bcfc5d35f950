"""Labelling a series or a protocol as phantom or patient, undoing that, and refiling what is stored."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from reconiq.errors import InvalidInput
from reconiq.fleet.catalog import LOCK, Protocols
from reconiq.fleet.decisions import Action, record
from reconiq.fleet.dose import refresh as doses
from reconiq.fleet.drift.headers import day
from reconiq.fleet.drift.refiling import refile
from reconiq.fleet.exam_tables import exam_doses
from reconiq.fleet.limits import flags
from reconiq.fleet.qa.judging import judge_all
from reconiq.fleet.qa.labels import LABELLED, Labels
from reconiq.fleet.qa.tables import labels
from reconiq.fleet.query import of_series
from reconiq.fleet.result import Cohort, Origin, Result, recognised_as
from reconiq.fleet.store import ResultStore
from reconiq.fleet.tables import protocols, results

_AT_ONCE = 5000  # the ids in one statement, well within either database's limit


def label_series(
    store: ResultStore,
    result_id: int,
    cohort: Cohort | None,
    *,
    by: str | None = None,
    note: str | None = None,
) -> None:
    """Label every stack of a result's series. With no `cohort`, it goes by its protocol or its pixels again."""
    result = store.get(result_id)
    made = f" of {day(result.acquired_at)}" if result.acquired_at else ""
    name = ", ".join(filter(None, [f"the series{made} (result {result.id})", result.scanner]))
    _label(store, name, cohort, [{"study_uid": result.study_uid, "series_uid": result.series_uid}], by, note)


def label_protocol(
    store: ResultStore,
    protocol_id: int,
    cohort: Cohort | None,
    *,
    by: str | None = None,
    note: str | None = None,
) -> None:
    """Label the series of a protocol and of those merged into it, past and future, on every scanner."""
    protocol = store.protocols.get(protocol_id)
    entries = [protocol, *store.protocols.merged_into(protocol.id)]
    subjects = [{"protocol_fingerprint": each.fingerprint} for each in entries]
    _label(store, f"the protocol {protocol.shown}", cohort, subjects, by, note)


def labels_on(connection: sa.Connection, result: Result) -> tuple[Cohort | None, Cohort | None]:
    """The label of a result's series, and that of its protocol."""
    site = Labels.load(connection, result.series_uid)
    made = connection.execute(sa.select(results.c.acquisition).where(results.c.id == result.id)).scalar_one()
    fingerprint = Protocols.fingerprint(result.report.modality or "", made)
    return site.series.get((result.study_uid, result.series_uid)), site.protocols.get(fingerprint)


def _label(
    store: ResultStore,
    name: str,
    cohort: Cohort | None,
    subjects: Sequence[dict[str, Any]],
    by: str | None,
    note: str | None,
) -> None:
    if cohort not in (None, *LABELLED):
        raise InvalidInput("a label is patient or phantom")
    summary = f"Labelled {name} as {cohort}" if cohort else f"Removed the label of {name}"
    with store.database.write(lock=LOCK) as connection:
        decision_id = record(connection, Action.LABEL, summary, by, note)
        connection.execute(labels.insert().values(decision_id=decision_id, cohort=cohort), subjects)
        apply(connection, decision_id)


def apply(connection: sa.Connection, decision_id: int) -> None:
    """File the subjects of a decision, just made or just undone, as the labels now have them."""
    for label in connection.execute(sa.select(labels).where(labels.c.decision_id == decision_id)).all():
        if label.series_uid is None:
            protocol_id = _filed_under(connection, label.protocol_fingerprint)
            subject, exams = results.c.protocol_id == protocol_id, exam_doses.c.protocol_id == protocol_id
        else:
            subject = of_series(label.study_uid, label.series_uid)
            exams = exam_doses.c.study_uid == label.study_uid
        moved = _refile_results(connection, subject)
        # These exams have no patient or phantom series to take after: only a dose report, lossy images or reformats.
        follows = sa.exists().where(
            results.c.id == exam_doses.c.filed_with_id, results.c.cohort.in_(LABELLED)
        )
        for study_uid in connection.scalars(sa.select(exam_doses.c.study_uid).where(exams, ~follows)).all():
            doses.refresh(connection, study_uid, Origin.BACKFILL)
        refile(connection, [row.id for row in moved])
        for protocol_id in {row.protocol_id for row in moved} - {None}:
            judge_all(connection, protocol_id=protocol_id)
    flags.refresh_firing(connection)


def _filed_under(connection: sa.Connection, fingerprint: str) -> int:
    entries = sa.select(protocols.c.id, protocols.c.merged_into)
    entry = connection.execute(entries.where(protocols.c.fingerprint == fingerprint)).one()
    while entry.merged_into:
        entry = connection.execute(entries.where(protocols.c.id == entry.merged_into)).one()
    return int(entry.id)


def _refile_results(connection: sa.Connection, subject: sa.ColumnElement[bool]) -> list[sa.Row[Any]]:
    """Give each current result its cohort, and each exam that of its main series. Returns the results that moved."""
    site = Labels.load(connection)
    query: sa.Select[Any] = sa.select(
        *results.c["id", "study_uid", "series_uid", "protocol_id", "modality", "cohort", "anatomy"],
        *(results.c.acquisition[tag].as_string().label(tag) for tag in ("protocol", "body_part")),
        results.c.acquisition["quality_control"].as_boolean().label("quality_control"),
    )
    eligible = (results.c.current & results.c.cohort.in_(LABELLED)).is_(sa.true())
    moving: dict[Cohort, list[sa.Row[Any]]] = defaultdict(list)
    for row in connection.execute(query.where(subject, eligible)).all():
        label = site.of(
            row.study_uid, row.series_uid, Protocols.fingerprint(row.modality or "", row._asdict())
        )
        if (cohort := label or recognised_as(row.quality_control, row.anatomy)) != row.cohort:
            moving[cohort].append(row)
    for cohort, rows in moving.items():
        for start in range(0, len(rows), _AT_ONCE):
            some = rows[start : start + _AT_ONCE]
            ids = [row.id for row in some]
            connection.execute(results.update().where(results.c.id.in_(ids)).values(cohort=cohort))
            theirs = (
                exam_doses.c.study_uid.in_([row.study_uid for row in some]),
                exam_doses.c.filed_with_id.in_(ids),
            )
            connection.execute(exam_doses.update().where(*theirs).values(cohort=cohort))
    return [row for rows in moving.values() for row in rows]
