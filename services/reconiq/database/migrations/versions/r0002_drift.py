"""Control charts, alerts and reports to the PACS."""

import sqlalchemy as sa
from alembic import op

from reconiq.database.schema import Id

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "owed",
        sa.Column("id", Id, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject_id", Id, nullable=False),
        sa.Column("due_at", sa.DateTime(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_owed")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_owed_kind_due_at"), "owed", ["kind", "due_at"], unique=False)
    op.create_table(
        "charts",
        sa.Column("id", Id, nullable=False),
        sa.Column("scanner_id", Id, nullable=False),
        sa.Column("protocol_id", Id, nullable=False),
        sa.Column("family", sa.Text(), nullable=False),
        sa.Column("phase", sa.Text(), nullable=False),
        sa.Column("models", sa.Text(), nullable=False),
        sa.Column("baseline_from", sa.DateTime()),
        sa.Column("role", sa.Text()),
        sa.Column("technique", sa.Text()),
        sa.Column("exams", sa.Integer()),
        sa.Column("baseline_exams", sa.Integer()),
        sa.Column("last_at", sa.DateTime()),
        sa.Column("severity", sa.Double()),
        sa.Column("levels", sa.JSON()),
        sa.Column("trend", sa.JSON()),
        sa.ForeignKeyConstraint(["protocol_id"], ["protocols.id"], name=op.f("fk_charts_protocol_id")),
        sa.ForeignKeyConstraint(["scanner_id"], ["scanners.id"], name=op.f("fk_charts_scanner_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_charts")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_charts_protocol_id"), "charts", ["protocol_id"], unique=False)
    op.create_index(
        op.f("ix_charts_scanner_id_protocol_id"), "charts", ["scanner_id", "protocol_id"], unique=False
    )
    op.create_table(
        "alerts",
        sa.Column("id", Id, nullable=False),
        sa.Column("chart_id", Id, nullable=False),
        sa.Column("live", sa.Boolean(), nullable=False),
        sa.Column("since", sa.DateTime(), nullable=False),
        sa.Column("until", sa.DateTime()),
        sa.Column("moved", sa.JSON(), nullable=False),
        sa.Column("changes", sa.JSON(), nullable=False),
        sa.Column("peaks", sa.JSON(), nullable=False),
        sa.Column("raised_at", sa.DateTime(), nullable=False),
        sa.Column("ended_at", sa.DateTime()),
        sa.Column("acknowledged_at", sa.DateTime()),
        sa.Column("acknowledged_by", sa.Text()),
        sa.Column("note", sa.Text()),
        sa.Column("notified", sa.Text()),
        sa.ForeignKeyConstraint(["chart_id"], ["charts.id"], name=op.f("fk_alerts_chart_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_alerts")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_alerts_chart_id"), "alerts", ["chart_id"], unique=False)
    op.create_index(op.f("ix_alerts_ended_at"), "alerts", ["ended_at"], unique=False)
    op.create_table(
        "chart_points",
        sa.Column("result_id", Id, nullable=False),
        sa.Column("chart_id", Id, nullable=False),
        sa.Column("reconstruction_id", Id, nullable=False),
        sa.Column("exam", sa.Text(), nullable=False),
        sa.Column("acquired_at", sa.DateTime(), nullable=False),
        sa.Column("plotted", sa.Boolean(), nullable=False),
        sa.Column("live", sa.Boolean(), nullable=False),
        sa.Column("slices", sa.Integer(), nullable=False),
        sa.Column("diameter_mm", sa.Double()),
        sa.Column("ctdivol_mgy", sa.Double()),
        sa.Column("dprime", sa.Double()),
        sa.Column("noise_hu", sa.Double()),
        sa.Column("f50_per_mm", sa.Double()),
        sa.Column("perceptual", sa.Double()),
        sa.Column("headers", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["result_id"], ["results.id"], name=op.f("fk_chart_points_result_id")),
        sa.PrimaryKeyConstraint("result_id", name=op.f("pk_chart_points")),
    )
    op.create_index(
        op.f("ix_chart_points_chart_id_plotted_acquired_at_result_id"),
        "chart_points",
        ["chart_id", "plotted", "acquired_at", "result_id"],
        unique=False,
    )
    op.create_index(op.f("ix_chart_points_exam_chart_id"), "chart_points", ["exam", "chart_id"], unique=False)
    op.create_index(
        op.f("ix_chart_points_reconstruction_id_acquired_at"),
        "chart_points",
        ["reconstruction_id", "acquired_at"],
        unique=False,
    )
    op.create_table(
        "issued_reports",
        sa.Column("result_id", Id, nullable=False),
        sa.ForeignKeyConstraint(["result_id"], ["results.id"], name=op.f("fk_issued_reports_result_id")),
        sa.PrimaryKeyConstraint("result_id", name=op.f("pk_issued_reports")),
    )
    op.create_table(
        "reconstructions",
        sa.Column("id", Id, nullable=False),
        sa.Column("chart_id", Id, nullable=False),
        sa.Column("technique", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("thickness_mm", sa.Double()),
        sa.Column("sharp", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["chart_id"], ["charts.id"], name=op.f("fk_reconstructions_chart_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_reconstructions")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_reconstructions_chart_id"), "reconstructions", ["chart_id"], unique=False)
