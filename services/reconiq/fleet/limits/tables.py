"""The tables of a site's limits and of flagged exams."""

import sqlalchemy as sa

from reconiq.database.schema import Id, UtcTime, metadata
from reconiq.fleet.tables import protocols

limits = sa.Table(
    "limits",
    metadata,
    sa.Column("id", Id, primary_key=True),
    # A limit may be entered before its protocol's first exam. Until then it has only the name.
    sa.Column("protocol_id", Id, sa.ForeignKey(protocols.c.id)),
    sa.Column("protocol", sa.Text, nullable=False),
    sa.Column("from_mm", sa.Double),
    sa.Column("to_mm", sa.Double),
    sa.Column("phantom_cm", sa.Integer),
    *(sa.Column(name, sa.Double) for name in ("ctdivol_mgy", "ssde_mgy", "dlp_mgy_cm", "dprime", "snr")),
    sqlite_autoincrement=True,
)

flags = sa.Table(
    "flags",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("study_uid", sa.Text, nullable=False, unique=True),
    sa.Column("reasons", sa.JSON, nullable=False),  # a clause for each quantity that is far out
    sa.Column("status", sa.Text, nullable=False, index=True),
    sa.Column("raised_at", UtcTime, nullable=False),
    sa.Column("ended_at", UtcTime),
    sa.Column("acknowledged_at", UtcTime),
    sa.Column("acknowledged_by", sa.Text),
    sa.Column("note", sa.Text),
    sa.Column("notified", sa.Text),  # the status that the webhook last took
    sqlite_autoincrement=True,
)
