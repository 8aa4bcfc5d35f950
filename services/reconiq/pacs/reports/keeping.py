"""Keeping the cover of each owed report in the spool, so that the images need not wait for the PACS."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from reconiq.database.engine import Database
from reconiq.fleet import outbox
from reconiq.fleet.exams import ExamSeries
from reconiq.fleet.tables import results
from reconiq.pacs.reports.cover import Cover, covers_of
from reconiq.pacs.spool import Spool
from reconiq.reading import read

NO_COVER = "no spooled image names its study"
_OWED = sa.select(*results.c["id", "study_uid", "stack", "label", "cover"]).where(
    results.c.current, results.c.id.in_(outbox.waiting(outbox.Kind.REPORT))
)


@dataclass(frozen=True)
class Covers:
    database: Database
    spool: Spool

    def get(self, result_id: int) -> Cover | None:
        with self.database.read() as connection:
            name = connection.scalar(sa.select(results.c.cover).where(results.c.id == result_id))
        content = self.spool.cover(name) if name else None
        return Cover.decoded(content) if content else None

    def keep(self, series: ExamSeries, by_name: Mapping[str, Cover]) -> None:
        """Keep those of these covers that the series' owed reports need."""
        for row in self._owed(series):
            if row.cover in by_name:
                self.spool.put_cover(row.cover, by_name[row.cover].encoded())

    def recover(self, series: ExamSeries) -> None:
        """Make the missing covers of a series' owed reports from its images, or give those reports up.

        One is missing after a crash, a restore or an upgrade, and when an undelivered report is tried again.
        """
        if not (lacking := [row for row in self._owed(series) if self.get(row.id) is None]):
            return
        # Release 0.1.0 spooled images under their series' UID alone.
        key = series.key if self.spool.names(series.key) else series.series_uid
        with self.spool.checkout(key) as paths:
            stacks = [found for found in read(paths) if found.volume]
            covers = list(zip(stacks, covers_of(stacks), strict=True))
        for row in lacking:
            # A result of that release names no cover, so its stack is known by its label.
            fitting = (
                cover
                for found, cover in covers
                if cover and found.study_uid == row.study_uid
                if (cover.name == row.cover if row.cover else found.stack == row.label)
            )
            if (cover := next(fitting, None)) is None:
                outbox.give_up(self.database, outbox.Kind.REPORT, row.id, NO_COVER)
                continue
            with self.database.write() as connection:
                connection.execute(results.update().where(results.c.id == row.id).values(cover=cover.name))
            self.spool.put_cover(cover.name, cover.encoded())

    def sweep(self) -> None:
        """Delete the covers that no owed report needs."""
        # They are listed first, because a cover is written only after its report has become owed.
        if names := set(self.spool.cover_names()):
            with self.database.read() as connection:
                needed = connection.scalars(_OWED.with_only_columns(results.c.cover)).all()
            for name in names.difference(needed):
                self.spool.delete_cover(name)

    def _owed(self, series: ExamSeries) -> list[sa.Row[Any]]:
        query = _OWED.where(results.c.series_uid == series.series_uid)
        with self.database.read() as connection:
            return [row for row in connection.execute(query) if series.study_uid in (None, row.study_uid)]
