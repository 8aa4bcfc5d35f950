"""The tables of control charts. Times of exams are the scanner's own clock, without a zone."""

import sqlalchemy as sa

from reconiq.database.schema import Id, UtcTime, metadata
from reconiq.fleet.tables import protocols, results, scanners

charts = sa.Table(
    "charts",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("scanner_id", Id, sa.ForeignKey(scanners.c.id), nullable=False),
    sa.Column("protocol_id", Id, sa.ForeignKey(protocols.c.id), nullable=False),
    sa.Column("family", sa.Text, nullable=False),
    sa.Column("phase", sa.Text, nullable=False),
    sa.Column("models", sa.Text, nullable=False),
    sa.Column("baseline_from", sa.DateTime),
    sa.Column(
        "superseded", sa.Boolean, nullable=False, server_default=sa.false()
    ),  # by another model version
    # The rest sums up the latest exam, so that the fleet page reads no points.
    sa.Column("role", sa.Text),
    sa.Column("technique", sa.Text),
    sa.Column("exams", sa.Integer),
    sa.Column("baseline_exams", sa.Integer),
    sa.Column("last_at", sa.DateTime),
    sa.Column("severity", sa.Double),
    sa.Column("levels", sa.JSON),
    sa.Column("trend", sa.JSON),
    sa.Index(None, "scanner_id", "protocol_id"),
    sa.Index(None, "protocol_id"),
    sqlite_autoincrement=True,
)

GROUP = ("scanner_id", "protocol_id", "family", "phase", "models")
"""Charts that agree in these columns differ only in their reconstructions."""

reconstructions = sa.Table(
    "reconstructions",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("chart_id", Id, sa.ForeignKey(charts.c.id), nullable=False, index=True),
    sa.Column("technique", sa.Text, nullable=False),
    sa.Column("description", sa.Text, nullable=False),
    sa.Column("thickness_mm", sa.Double),
    sa.Column("sharp", sa.Boolean, nullable=False),
    sqlite_autoincrement=True,
)

chart_points = sa.Table(
    "chart_points",
    metadata,
    sa.Column("result_id", Id, sa.ForeignKey(results.c.id), primary_key=True),
    sa.Column("chart_id", Id, nullable=False),
    sa.Column("reconstruction_id", Id, nullable=False),
    sa.Column("exam", sa.Text, nullable=False),  # the study's UID
    sa.Column("acquired_at", sa.DateTime, nullable=False),
    sa.Column("plotted", sa.Boolean, nullable=False),  # true for one point of each exam on a chart
    sa.Column("live", sa.Boolean, nullable=False),
    sa.Column("slices", sa.Integer, nullable=False),
    sa.Column("diameter_mm", sa.Double),
    sa.Column("ctdivol_mgy", sa.Double),
    sa.Column("dprime", sa.Double),
    sa.Column("noise_hu", sa.Double),
    sa.Column("f50_per_mm", sa.Double),
    sa.Column("perceptual", sa.Double),
    sa.Column("headers", sa.JSON, nullable=False),
    sa.Index(None, "chart_id", "plotted", "acquired_at", "result_id"),
    sa.Index(None, "exam", "chart_id"),
    sa.Index(None, "reconstruction_id", "acquired_at"),
)

alerts = sa.Table(
    "alerts",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("chart_id", Id, sa.ForeignKey(charts.c.id), nullable=False, index=True),
    sa.Column("live", sa.Boolean, nullable=False),
    sa.Column("since", sa.DateTime, nullable=False),
    sa.Column("until", sa.DateTime),  # the exam at which the chart recovered; empty after a reset
    sa.Column("moved", sa.JSON, nullable=False),
    sa.Column("changes", sa.JSON, nullable=False),
    sa.Column("peaks", sa.JSON, nullable=False),  # the size of each measure's largest known change
    sa.Column("raised_at", UtcTime, nullable=False),
    sa.Column("ended_at", UtcTime, index=True),
    sa.Column("acknowledged_at", UtcTime),
    sa.Column("acknowledged_by", sa.Text),
    sa.Column("note", sa.Text),
    sa.Column("notified", sa.Text),  # the status that the webhook last took
    # From another model version's chart, while this one has no baseline from before the onset.
    sa.Column("inherited", sa.Boolean, nullable=False, server_default=sa.false()),
    sqlite_autoincrement=True,
)
