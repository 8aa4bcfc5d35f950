"""A site's own tolerances for phantoms, which take the place of the published ones.

A stored report keeps the published verdicts. The site's are put over them whenever it is read, so a changed
tolerance reaches every past scan at once, and removing it loses nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import sqlalchemy as sa

from reconiq.fleet.qa.tables import tolerances
from reconiq.fleet.tables import protocols, scanners
from reconiq.measures.phantom.acr import PARTLY_SEEN
from reconiq.report import Outcome, Verdict

INTERVAL = (
    "interval_days"  # stands in place of a measure, for the most days between a scanner's phantom scans
)
DEFAULT_INTERVAL_DAYS = 31  # our own choice, which suits a site that sends only its monthly scans


@dataclass(frozen=True)
class Tolerance:
    """The limits of one measure, in its unit. An empty scanner or protocol stands for all of them."""

    modality: str
    measure: str
    scanner_id: int | None = None
    protocol_id: int | None = None
    least: float | None = None
    most: float | None = None

    @property
    def basis(self) -> str:
        scopes = {"scanner": self.scanner_id, "protocol": self.protocol_id}
        scope = " and ".join(name for name, entry_id in scopes.items() if entry_id)
        return f"the site's tolerance for this {scope}" if scope else "the site's tolerance"


@dataclass(frozen=True)
class Tolerances:
    """Each tolerance in force, by the id of its row. The most particular ones are last."""

    by_id: dict[int, Tolerance]

    @classmethod
    def load(cls, connection: sa.Connection) -> Self:
        """The tolerance of a merged scanner or protocol passes to its heir, unless that has one of its own."""
        if not (rows := connection.execute(sa.select(tolerances)).all()):
            return cls({})
        scanner_heirs, protocol_heirs = _heirs(connection, scanners), _heirs(connection, protocols)
        rows = sorted(
            rows,
            key=lambda row: (
                bool(row.scanner_id),
                bool(row.protocol_id),
                row.scanner_id not in scanner_heirs and row.protocol_id not in protocol_heirs,
                row.id,
            ),
        )
        return cls(
            {
                row.id: Tolerance(
                    row.modality,
                    row.measure,
                    scanner_heirs.get(row.scanner_id, row.scanner_id),
                    protocol_heirs.get(row.protocol_id, row.protocol_id),
                    row.least,
                    row.most,
                )
                for row in rows
            }
        )

    def applying(
        self, modality: str | None, scanner_id: int | None, protocol_id: int | None = None
    ) -> dict[str, Tolerance]:
        return {
            each.measure: each
            for each in self.by_id.values()
            if each.modality == modality
            and each.scanner_id in (None, scanner_id)
            and each.protocol_id in (None, protocol_id)
        }


def verdicts_on(
    values: Mapping[str, float], published: Mapping[str, Verdict], site: Mapping[str, Tolerance]
) -> dict[str, Verdict]:
    """The verdicts on a phantom's values. A site may also give limits to a measure that has no published ones."""
    verdicts = dict(published)
    for name, tolerance in site.items():
        if name in values:
            verdict = Verdict.against(
                values[name], tolerance.basis, least=tolerance.least, most=tolerance.most
            )
            # A test that could be made only in part can fail, but no tolerance lets it pass.
            if verdict.outcome is Outcome.FAIL or published.get(name) != PARTLY_SEEN:
                verdicts[name] = verdict
    return verdicts


def _heirs(connection: sa.Connection, table: sa.Table) -> dict[int, int]:
    merged = sa.select(table.c.id, table.c.merged_into).where(table.c.merged_into.is_not(None))
    heirs = {row.id: row.merged_into for row in connection.execute(merged)}
    for entry_id in heirs:
        while heirs[entry_id] in heirs:
            heirs[entry_id] = heirs[heirs[entry_id]]
    return heirs
