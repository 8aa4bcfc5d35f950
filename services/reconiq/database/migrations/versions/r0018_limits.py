"""A site's limits, flagged exams, and a trace of dose on every CT chart.

Each chart is then judged again in the background, so that its past exams are watched for dose as well.
"""

from datetime import datetime

import sqlalchemy as sa
from alembic import op

from reconiq.database.schema import Id, UtcTime

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.create_table(
        "limits",
        sa.Column("id", Id, nullable=False),
        sa.Column("protocol_id", Id),
        sa.Column("protocol", sa.Text(), nullable=False),
        sa.Column("from_mm", sa.Double()),
        sa.Column("to_mm", sa.Double()),
        sa.Column("phantom_cm", sa.Integer()),
        *(
            sa.Column(name, sa.Double())
            for name in ("ctdivol_mgy", "ssde_mgy", "dlp_mgy_cm", "dprime", "snr")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_limits")),
        sa.ForeignKeyConstraint(["protocol_id"], ["protocols.id"], name=op.f("fk_limits_protocol_id")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "flags",
        sa.Column("id", Id, nullable=False),
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("reasons", sa.JSON(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("raised_at", UtcTime(), nullable=False),
        sa.Column("ended_at", UtcTime()),
        sa.Column("acknowledged_at", UtcTime()),
        sa.Column("acknowledged_by", sa.Text()),
        sa.Column("note", sa.Text()),
        sa.Column("notified", sa.Text()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_flags")),
        sa.UniqueConstraint("study_uid", name=op.f("uq_flags_study_uid")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_flags_status"), "flags", ["status"])
    op.add_column("chart_points", sa.Column("far", sa.JSON()))
    _trace_doses()


def _trace_doses() -> None:
    (found := sa.MetaData()).reflect(
        op.get_bind(), only=["charts", "chart_points", "chart_values", "scanners"]
    )
    charts, points, scanners = (found.tables[name] for name in ("charts", "chart_points", "scanners"))
    phantom_cm = points.c.headers["ctdi_phantom_cm"].as_integer()
    unusual = phantom_cm != sa.case((charts.c.family == "head", 16), else_=32)
    named = "CTDIvol on the " + sa.cast(phantom_cm, sa.Text) + " cm phantom"
    entry = {
        "measure": sa.literal("dose"),
        "version": sa.case((unusual, named), else_="CTDIvol"),
        "value": points.c.ctdivol_mgy,
        "carried": sa.false(),
        **{name: points.c[name] for name in ("result_id", "diameter_mm", "chart_id", "acquired_at")},
    }
    of_ct = (
        sa.select(*entry.values())
        .join_from(points, charts, charts.c.id == points.c.chart_id)
        .join(scanners, scanners.c.id == charts.c.scanner_id)
        .where(scanners.c.modality == "CT", ~charts.c.superseded)
    )
    op.execute(found.tables["chart_values"].insert().from_select(list(entry), of_ct))
    in_use = charts.update().where(~charts.c.superseded)
    # With a time in `stale_at`, a new exam need not wait for its whole chart to be judged.
    op.execute(in_use.where(charts.c.stale_from.is_(None)).values(stale_at=datetime(2000, 1, 1)))
    op.execute(in_use.values(stale_from=datetime.min))
