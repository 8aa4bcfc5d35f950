"""Selecting stored results. Each page is one walk along an index, however many results there are."""

from dataclasses import dataclass, fields
from datetime import date, datetime, time
from typing import Any

import sqlalchemy as sa

from reconiq.fleet.result import Cohort, Origin, Result
from reconiq.fleet.tables import protocols, results, scanners
from reconiq.report import Report, Status
from reconiq.volume import Acquisition, Plane

NAMED_RESULTS = sa.select(
    results, scanners.c.name.label("scanner"), protocols.c.name.label("protocol")
).select_from(results.outerjoin(scanners).outerjoin(protocols))


@dataclass(frozen=True)
class Query:
    """Every field that is set must match. `since` and `until` are days of acquisition, both included."""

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

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        """For all but the accession number, whose hash only the store can make."""
        found = [
            results.c[name] == value
            for name, value in vars(self).items()
            if name in results.c and value is not None
        ]
        if self.since:
            found.append(results.c.acquired_at >= datetime.combine(self.since, time.min))
        if self.until:
            found.append(results.c.acquired_at <= datetime.combine(self.until, time.max))
        return found if self.replaced else [*found, results.c.current]


def result_from_row(row: sa.Row[Any], evidence: dict[str, Any] | None = None) -> Result:
    """From a row of `NAMED_RESULTS`."""
    values = {field.name: getattr(row, field.name) for field in fields(Result)}
    image_type = tuple(row.acquisition["image_type"])
    values["report"] = Report.from_json(row.report | ({"evidence": evidence} if evidence else {}))
    values["acquisition"] = Acquisition(**row.acquisition | {"image_type": image_type})
    values["origin"], values["cohort"] = Origin(row.origin), Cohort(row.cohort)
    values["plane"] = Plane(row.plane)
    return Result(**values)


def load_results(connection: sa.Connection, ids: list[int]) -> list[Result]:
    rows = connection.execute(NAMED_RESULTS.where(results.c.id.in_(ids)).order_by(results.c.id))
    return [result_from_row(row) for row in rows]
