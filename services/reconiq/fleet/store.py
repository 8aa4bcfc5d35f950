"""Storing results, replacing them when more of a series arrives, and finding them again."""

import hmac
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import sqlalchemy as sa

from reconiq.database.engine import Database, row_by_id
from reconiq.database.schema import now
from reconiq.dose.events import DoseReport
from reconiq.errors import Misconfigured, NotFound
from reconiq.fleet import exams
from reconiq.fleet.catalog import LOCK, Protocols, Scanners
from reconiq.fleet.dose import refresh as doses
from reconiq.fleet.dose.records import DoseChange
from reconiq.fleet.dose.reports import keep_report
from reconiq.fleet.lending import records
from reconiq.fleet.qa.labels import LABELLED, Labels
from reconiq.fleet.query import NAMED_RESULTS, Query, load_results, of_series, read_results, select_page
from reconiq.fleet.replacing import predecessor, supersedes
from reconiq.fleet.result import Origin, Result, ScoredSeries, Stack, acquired_at, dated_at
from reconiq.fleet.tables import HEADERS, result_details, result_values, results
from reconiq.fleet.words import Words, with_texts
from reconiq.report import Evidence, Status
from reconiq.volume import Acquisition

Follower = Callable[[sa.Connection, list[Result], list[int]], None]
"""A follower is given a series' new results, and the ids that they retire, in the transaction that stores them.
What it records there, such as a report that is now owed, therefore cannot be lost to a crash."""

DoseFollower = Callable[[sa.Connection, DoseChange], None]
"""A dose follower is told that a result or a report changed an exam's dose, in that transaction, and last."""


class ResultStore:
    def __init__(
        self,
        database: Database,
        *,
        accession_key: bytes | None = None,
        followers: Sequence[Follower] = (),
        dose_followers: Sequence[DoseFollower] = (),
    ) -> None:
        self.database = database
        self.scanners = Scanners(database)
        self.protocols = Protocols(database)
        self.words = Words(database, accession_key)
        self._accession_key = accession_key
        self._followers = followers
        self._dose_followers = dose_followers

    def save(self, series: ScoredSeries, *, rescore: bool = False) -> list[int]:
        """Store a series' results as its current ones and return their ids, or no ids if they add nothing.

        With `rescore`, they replace equally complete results. `replacing.supersedes` has the other rules.
        """
        with self.words.writing(LOCK) as connection:
            typed = [stack.acquisition for stack in series.stacks]
            # A series that is moved to the right patient must not count as two patients.
            forms = self.words.mask(connection, typed, series.marks and series.marks | {series.series_uid})
            stacks = [
                replace(each, acquisition=with_texts(each.acquisition, forms)) for each in series.stacks
            ]
            series = replace(series, stacks=stacks)
            old = _current(connection, series.study_uid, series.series_uid)
            if old:
                forwarded = series.origin is Origin.RECEIVED and not _was_received(connection, old[0])
                if not supersedes(series, old, even_if_equal=rescore or forwarded):
                    return []
            for row in old:
                self._count(connection, vars(row), -1)
            retired = results.c.id.in_([row.id for row in old])
            connection.execute(results.update().where(retired).values(current=False))
            doses.retire_stacks(connection, [row.id for row in old])
            exams.enter(connection, exams.ExamSeries(series.study_uid, series.series_uid))
            ids = [self._insert(connection, series, index, old) for index in range(len(series.stacks))]
            new = [
                replace(_with_evidence(result, stack.report.evidence), typed=made)
                for result, stack, made in zip(
                    load_results(connection, ids, reveal=False), stacks, typed, strict=True
                )
            ]
            change = None
            if series.study_uid is None:
                doses.refresh_alone(connection, ids)
            else:
                change = doses.refresh(connection, series.study_uid, series.origin)
            for follow in self._followers:
                follow(connection, new, [row.id for row in old])
            self._announce(connection, change)
            return ids

    def save_dose(self, report: DoseReport, origin: Origin = Origin.RECEIVED) -> bool:
        """Store a dose report under its exam, and return whether it is new or differs from the stored copy."""
        with self.words.writing(LOCK) as connection:
            exams.enter(connection, exams.ExamSeries(report.study_uid, report.series_uid, exams.DOSE))
            accession_hash = self._hash(report.accession_number) if report.accession_number else None
            if not keep_report(connection, self, report, accession_hash):
                return False
            self._announce(connection, doses.refresh(connection, report.study_uid, origin))
            return True

    def current(self, series: exams.ExamSeries) -> list[Result]:
        """The current results of one series in the order of its stacks, with typed text as it is stored."""
        with self.database.read() as connection:
            return _current(connection, series.study_uid, series.series_uid)

    def was_received(self, result: Result) -> bool:
        """Whether this result's series has ever been stored from C-STORE, and not only from a backfill."""
        with self.database.read() as connection:
            return _was_received(connection, result)

    def get(self, result_id: int) -> Result:
        """One result, current or replaced, with its evidence."""
        with self.database.read() as connection:
            if (details := _details(connection, result_details.c.evidence, result_id)) is None:
                raise NotFound(f"there is no result {result_id}")
            [result] = load_results(connection, [result_id])
        return _with_evidence(result, Evidence.from_json(details.evidence))

    def thumbnail(self, result_id: int) -> bytes | None:
        with self.database.read() as connection:
            row = _details(connection, result_details.c.thumbnail, result_id)
        return row and row.thumbnail

    def page(
        self, query: Query, *, limit: int = 50, after: int | None = None, newest_first: bool = True
    ) -> list[Result]:
        """Results without their evidence, in order of acquisition. `after` is the previous page's last id."""
        accession_hash = self.sought_hash(query)
        equal: dict[str, object] = {"accession_hash": accession_hash} if accession_hash else {}
        with self.database.read() as connection:
            matches = select_page(connection, query, equal, after, newest_first)
            return read_results(connection, matches.limit(limit))

    def find(self, query: Query) -> Iterator[Result]:
        """Every match, the first acquired first, in bounded memory."""
        after = None
        while page := self.page(query, limit=1000, after=after, newest_first=False):
            yield from page
            after = page[-1].id

    def sought_hash(self, query: Query) -> str | None:
        """The keyed hash of the accession number that a query asks for, if it asks for one."""
        if query.accession_number is None:
            return None
        if not self._accession_key:
            raise Misconfigured("looking up an accession number needs the setting database.accession_key")
        return self._hash(query.accession_number)

    def _announce(self, connection: sa.Connection, change: DoseChange | None) -> None:
        if change:
            for follow in self._dose_followers:
                follow(connection, change)

    def _hash(self, accession_number: str) -> str | None:
        text = accession_number.strip().upper().encode()
        return hmac.new(self._accession_key, text, "sha256").hexdigest() if self._accession_key else None

    def _count(self, connection: sa.Connection, row: Any, change: int) -> None:
        self.scanners.count(connection, row["scanner_id"], change)
        self.protocols.count(connection, row["protocol_id"], change)

    def _insert(self, connection: sa.Connection, series: ScoredSeries, index: int, old: list[Result]) -> int:
        stack = series.stacks[index]
        stack = replace(stack, report=replace(stack.report, series_uid=series.series_uid))
        modality = stack.report.modality
        known = stack.acquisition != Acquisition() or stack.report.status is Status.SCORED
        accession_number = (
            series.accession_number if stack.accession_number is None else stack.accession_number
        )
        row = stack_columns(stack) | {
            "series_uid": series.series_uid,
            "stack": index,
            "version": old[0].version + 1 if old else 1,
            "current": True,
            "replaces_id": predecessor(old, series.stacks, index),
            "images": series.images,
            "passed_over": series.passed_over,
            "digest": series.digest,
            "cover": stack.cover,
            "study_uid": series.study_uid,
            "accession_hash": self._hash(accession_number) if accession_number else None,
            "origin": series.origin,
            "scored_at": now(),
        }
        for column, catalog in (("scanner_id", self.scanners), ("protocol_id", self.protocols)):
            row[column] = (
                catalog.identify(connection, modality, stack.acquisition) if modality and known else None
            )
        if row["cohort"] in LABELLED:
            protocol = self.protocols.fingerprint(modality or "", vars(stack.acquisition))
            label = Labels.load(connection, series.series_uid).of(
                series.study_uid, series.series_uid, protocol
            )
            row["cohort"] = label or row["cohort"]
        result_id: int = connection.execute(results.insert().returning(results.c.id), row).scalar_one()
        values = [{"measure": name, **vars(measure)} for name, measure in stack.report.measures.items()]
        if values:
            connection.execute(result_values.insert().values(result_id=result_id), values)
        thumbnail = None if stack.acquisition.burned_in_text else stack.thumbnail
        details = {"result_id": result_id, "evidence": vars(stack.report.evidence), "thumbnail": thumbnail}
        connection.execute(result_details.insert(), details)
        doses.enter_stack(connection, result_id, stack)
        if stack.standing:
            records.insert(connection, result_id, dated_at(stack.acquisition), stack.standing)
        self._count(connection, row, +1)
        return result_id


def stack_columns(stack: Stack) -> dict[str, Any]:
    """The columns of `results` that follow from one stack alone."""
    report, acquisition = replace(stack.report, source=None), stack.acquisition
    return {
        "label": stack.label,
        "cohort": stack.cohort,
        "acquired_at": acquired_at(acquisition),
        "dated_at": dated_at(acquisition),
        "modality": report.modality,
        "status": report.status,
        "anatomy": report.anatomy,
        "plane": stack.plane,
        "thickness_mm": stack.thickness_mm,
        "pixel_mm": stack.pixel_mm,
        "acquisition": asdict(acquisition),
        "report": {name: part for name, part in report.to_json().items() if name != "measures"},
        **{name: getattr(acquisition, name) for name in HEADERS},
    }


def _details(connection: sa.Connection, column: sa.Column[Any], result_id: int) -> sa.Row[Any] | None:
    return row_by_id(connection, sa.select(column), result_details.c.result_id, result_id)


def _with_evidence(result: Result, evidence: Evidence) -> Result:
    return replace(result, report=replace(result.report, evidence=evidence))


def _current(connection: sa.Connection, study_uid: str | None, series_uid: str) -> list[Result]:
    query = NAMED_RESULTS.where(of_series(study_uid, series_uid), results.c.current)
    return read_results(connection, query.order_by(results.c.stack), reveal=False)


def _was_received(connection: sa.Connection, result: Result) -> bool:
    origins = sa.select(results.c.origin).where(of_series(result.study_uid, result.series_uid))
    return Origin.RECEIVED in connection.scalars(origins).all()
