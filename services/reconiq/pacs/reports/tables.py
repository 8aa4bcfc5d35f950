"""The reports that a PACS may hold, so that a replacement names only a predecessor that was sent."""

import sqlalchemy as sa

from reconiq.database.schema import Id, metadata
from reconiq.fleet.tables import results

issued_reports = sa.Table(
    "issued_reports",
    metadata,
    sa.Column("result_id", Id, sa.ForeignKey(results.c.id), primary_key=True),
)
