"""Select stored results. Each page is read along one index, so its cost does not grow with the store."""

from dataclasses import dataclass, fields
from datetime import date, datetime, time
from typing import Any

import sqlalchemy as sa

from reconiq.catalogue import in_order
from reconiq.errors import NotFound
from reconiq.fleet.qa.tolerances import Tolerances, verdicts_on
from reconiq.fleet.result import Cohort, Origin, Result
from reconiq.fleet.tables import protocols, result_values, results, scanners
from reconiq.fleet.words import revealed
from reconiq.report import Anatomy, Measure, Report, Status
from reconiq.volume import Acquisition, Plane

_MANY = 20_000  # counting the matches of a filter stops here

NAMED_RESULTS = sa.select(
    results, scanners.c.name.label("scanner"), protocols.c.name.label("protocol")
).select_from(results.outerjoin(scanners).outerjoin(protocols))


@dataclass(frozen=True)
class Query:
    """A filter on results. Every field that is set must match.

    `since` and `until` are inclusive days of acquisition. Neither matches a series without a believable date.
    """

    scanner_id: int | None = None
    protocol_id: int | None = None
    series_uid: str | None = None
    study_uid: str | None = None
    accession_number: str | None = None
    modality: str | None = None
    status: Status | None = None
    cohort: Cohort | None = None
    since: date | None = None
    until: date | None = None
    replaced: bool = False  # also give the versions that later ones replaced


def of_series(study_uid: str | None, series_uid: str) -> sa.ColumnElement[bool]:
    """Matches every result of one series. Another study may use the same Series Instance UID."""
    if study_uid is None:
        return (results.c.series_uid == series_uid) & results.c.study_uid.is_(None).is_(sa.true())
    return (results.c.study_uid == study_uid) & (results.c.series_uid == series_uid).is_(sa.true())


def select_page(
    connection: sa.Connection, query: Query, equal: dict[str, object], after: int | None, newest_first: bool
) -> sa.Select[Any]:
    """The statement that selects the matching results in order of date, starting after the result with id `after`.

    `equal` maps further columns, which `Query` has no field for, to the values that they must have.
    """
    given = {name: value for name, value in vars(query).items() if name in results.c and value is not None}
    matches = {name: results.c[name] == value for name, value in (given | equal).items()}
    leading = _leading(connection, matches)
    # Wrapping a condition in IS TRUE keeps the query planner from using that column's index.
    conditions = [match if name in leading else match.is_(sa.true()) for name, match in matches.items()]
    if not query.replaced:
        conditions.append(results.c.current)
    if query.since or query.until:
        # A series that is undated, or was dated in the future, has its time of scoring in `dated_at`.
        conditions.append((results.c.acquired_at == results.c.dated_at).is_(sa.true()))
    if query.since:
        conditions.append(results.c.dated_at >= datetime.combine(query.since, time.min))
    if query.until:
        conditions.append(results.c.dated_at <= datetime.combine(query.until, time.max))
    order = (results.c.dated_at, results.c.id)
    if after is not None:
        last = connection.execute(sa.select(*order).where(results.c.id == after)).first()
        if last is None:
            raise NotFound(f"there is no result {after} to continue from")
        place = sa.tuple_(*order)
        conditions.append(place < tuple(last) if newest_first else place > tuple(last))
    return NAMED_RESULTS.where(*conditions).order_by(
        *(each.desc() if newest_first else each for each in order)
    )


def _leading(connection: sa.Connection, matches: dict[str, sa.ColumnElement[bool]]) -> set[str]:
    """The columns whose index the query should use.

    SQLite's planner cannot tell a rare value from a common one, so each filter's matches are counted here, and the
    rarest filter leads. If every filter has many matches, those on the scanner and protocol are preferred.
    """
    if len(matches) < 2:
        return set(matches)
    count = sa.select(sa.func.count())
    found = {
        name: connection.execute(
            count.select_from(sa.select(1).where(match).limit(_MANY).subquery())
        ).scalar_one()
        for name, match in matches.items()
    }
    rarest = min(found, key=found.__getitem__)
    return {rarest} if found[rarest] < _MANY else {"scanner_id", "protocol_id"} & set(matches) or {rarest}


def read_results(connection: sa.Connection, query: sa.Select[Any], *, reveal: bool = True) -> list[Result]:
    """The results that a selection from `NAMED_RESULTS` gives, each with its measures.

    Without `reveal`, typed text is given as it is stored, which is the same before and after a word is admitted.
    """
    rows = connection.execute(query).all()
    measures: dict[int, dict[str, Measure]] = {row.id: {} for row in rows}
    values = sa.select(result_values).where(result_values.c.result_id.in_(measures))
    for result_id, name, *numbers in connection.execute(values).all():
        measures[result_id][name] = Measure(*numbers)
    texts = [[row.acquisition, row.report.get("borrowed", {})] for row in rows]
    texts = revealed(connection, texts) if reveal else texts
    site = (
        Tolerances.load(connection) if any(row.cohort == Cohort.PHANTOM for row in rows) else Tolerances({})
    )
    return [
        _judged(_result(row, measures[row.id], *text), site) for row, text in zip(rows, texts, strict=True)
    ]


def _judged(result: Result, site: Tolerances) -> Result:
    """A phantom with the verdicts of the site's tolerances, or a patient with none, whatever its pixels showed."""
    report = result.report
    if result.cohort is Cohort.PATIENT and report.anatomy is Anatomy.PHANTOM:
        report.verdicts.clear()
    elif result.cohort is Cohort.PHANTOM:
        values = {name: measure.value for name, measure in report.measures.items()}
        applying = site.applying(report.modality, result.scanner_id, result.protocol_id)
        report.verdicts.update(verdicts_on(values, report.verdicts, applying))
    return result


def load_results(connection: sa.Connection, ids: list[int], *, reveal: bool = True) -> list[Result]:
    return read_results(
        connection, NAMED_RESULTS.where(results.c.id.in_(ids)).order_by(results.c.id), reveal=reveal
    )


def results_to_name(connection: sa.Connection, series: list[tuple[str | None, str]]) -> list[Result | None]:
    """For each (study UID, series UID), a result that tells its scanner, protocol and date, if there is one.

    It is the series' own, or else that of another series of its exam.
    """
    ids = []
    for study_uid, series_uid in series:
        related = results.c.study_uid == study_uid if study_uid else of_series(None, series_uid)
        known = results.c.current & results.c.scanner_id.is_not(None).is_(sa.true())
        own_first = (results.c.series_uid != series_uid, results.c.id)
        ids.append(
            connection.scalar(sa.select(results.c.id).where(related, known).order_by(*own_first).limit(1))
        )
    found = {result.id: result for result in load_results(connection, [each for each in ids if each])}
    return [found.get(each) if each else None for each in ids]


def _result(
    row: sa.Row[Any], measures: dict[str, Measure], made: dict[str, Any], borrowed: dict[str, str]
) -> Result:
    values = {field.name: getattr(row, field.name) for field in fields(Result) if field.name != "typed"}
    made = made | {"image_type": tuple(made["image_type"])}
    values["report"] = Report.from_json(row.report | {"measures": {}, "borrowed": borrowed})
    values["report"].measures.update(in_order(measures))
    values["acquisition"] = Acquisition(**made)
    values["origin"], values["cohort"] = Origin(row.origin), Cohort(row.cohort)
    values["plane"] = Plane(row.plane)
    return Result(**values)
