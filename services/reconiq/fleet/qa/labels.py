"""Reading what a physicist has said a series or a protocol is. `relabelling` records that, and applies it."""

from dataclasses import dataclass
from typing import Self

import sqlalchemy as sa

from reconiq.fleet.decisions import decisions
from reconiq.fleet.qa.tables import labels
from reconiq.fleet.result import Cohort

LABELLED = (Cohort.PATIENT, Cohort.PHANTOM)
"""A label moves a result only between these cohorts. A lossy image or a reformat is on no chart either way."""


@dataclass(frozen=True)
class Labels:
    """The latest label that is not undone, of series by study and series UID, and of protocols by fingerprint."""

    series: dict[tuple[str | None, str], Cohort | None]
    protocols: dict[str, Cohort | None]

    @classmethod
    def load(cls, connection: sa.Connection, series_uid: str | None = None) -> Self:
        """With `series_uid`, the labels of other series are left out."""
        query = sa.select(labels).join(decisions).where(~decisions.c.undone).order_by(labels.c.id)
        if series_uid is not None:
            query = query.where(labels.c.series_uid.is_(None) | (labels.c.series_uid == series_uid))
        found = cls({}, {})
        for row in connection.execute(query):
            cohort = Cohort(row.cohort) if row.cohort else None
            if row.series_uid is None:
                found.protocols[row.protocol_fingerprint] = cohort
            else:
                found.series[row.study_uid, row.series_uid] = cohort
        return found

    def of(self, study_uid: str | None, series_uid: str, protocol_fingerprint: str) -> Cohort | None:
        """A series' own label overrules that of its protocol."""
        return self.series.get((study_uid, series_uid)) or self.protocols.get(protocol_fingerprint)
