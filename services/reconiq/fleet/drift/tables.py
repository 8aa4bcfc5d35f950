"""The tables of control charts. Times of exams have no zone: they are the scanner's, unless `clock` redates them."""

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
    sa.Column("coil", sa.Text, nullable=False, server_default=""),  # empty in CT, and where none is stated
    # Release 0.1.0 began new charts for each model version. Those that it left behind are kept, read-only.
    sa.Column("superseded", sa.Boolean, nullable=False, server_default=sa.false()),
    # Exams from this time on are still to be judged again, and have been since `stale_at`. If `stale_at` is
    # empty, this release has never judged the chart.
    sa.Column("stale_from", sa.DateTime),
    sa.Column("stale_at", UtcTime),
    # The rest sums up the latest exam, so that the fleet page reads no points.
    sa.Column("baseline_from", sa.DateTime),
    sa.Column("clock", sa.Text),  # why the scanner's clock is in doubt, if it is
    sa.Column("role", sa.Text),
    sa.Column("technique", sa.Text),
    sa.Column("exams", sa.Integer),
    sa.Column("baseline_exams", sa.Integer),
    sa.Column("last_at", sa.DateTime),
    sa.Column("severity", sa.Double),
    sa.Column("levels", sa.JSON),
    sa.Column("trend", sa.JSON),
    sa.Column("versions", sa.JSON),  # of each measure's present trace
    sa.Column("learning", sa.JSON),  # the measures whose traces have no baseline yet
    sa.Column(
        "withheld", sa.JSON, nullable=False, server_default="[]"
    ),  # the measures that are mostly withheld
    sa.Index(None, "scanner_id", "protocol_id"),
    sa.Index(None, "protocol_id"),
    sqlite_autoincrement=True,
)

GROUP = ("scanner_id", "protocol_id", "family", "phase", "coil")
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
    sa.Column("pixel_mm", sa.Double),  # this and the thickness are a `voxels.Voxel`, and are empty in CT
    sa.Column("thickness_mm", sa.Double),
    sa.Column("headers", sa.JSON, nullable=False),
    sa.Column(
        "shift", sa.JSON(none_as_null=True)
    ),  # the one that was open after this exam; judging resumes here
    # The value and the expectation of each measure in which this one exam is far from its chart.
    sa.Column("far", sa.JSON(none_as_null=True)),
    sa.Index(None, "chart_id", "plotted", "acquired_at", "result_id"),
    sa.Index(None, "exam", "chart_id"),
    sa.Index(None, "reconstruction_id", "acquired_at"),
)

chart_values = sa.Table(
    "chart_values",
    metadata,
    sa.Column("result_id", Id, sa.ForeignKey(chart_points.c.result_id, ondelete="CASCADE"), primary_key=True),
    sa.Column("measure", sa.Text, primary_key=True),  # or "dose", or a kind of artefact
    sa.Column("version", sa.Text, primary_key=True),  # of the method and model that gave the value
    sa.Column("value", sa.Double),  # empty if the measure was withheld
    sa.Column("diameter_mm", sa.Double),  # the patient's size, as it was measured with this value
    sa.Column("carried", sa.Boolean, nullable=False),  # from a result that rescoring has replaced
    # These repeat the point's own, so that either end of a trace is one walk along an index.
    sa.Column("chart_id", Id, nullable=False),
    sa.Column("acquired_at", sa.DateTime, nullable=False),
    sa.Index("ix_chart_values_trace", "chart_id", "measure", "version", "acquired_at", "result_id"),
)

arrivals = sa.Table(
    "arrivals",
    metadata,
    sa.Column("id", Id, primary_key=True),
    # This is the scanner that the tags name, whatever it is merged into, since each machine has its own clock.
    sa.Column("scanner_id", Id, sa.ForeignKey(scanners.c.id), nullable=False),
    sa.Column("exam", sa.Text, nullable=False, index=True),
    sa.Column("arrived_at", UtcTime, nullable=False),
    sa.Column("stated_at", sa.DateTime, nullable=False),
    sa.Column("placed_at", sa.DateTime, nullable=False),  # its time on the charts
    sa.Column("standing", sa.Text, nullable=False),  # a `clock.Standing`
    sa.Column("live", sa.Boolean, nullable=False),
    sa.Column("doubt", sa.Text),
    sa.Index(None, "scanner_id", "id"),
    sa.Index(None, "scanner_id", "standing", "placed_at"),
    sqlite_autoincrement=True,
)

# An alert gives a `shifts.Shift` a lasting number, for notes and for the webhook.
alerts = sa.Table(
    "alerts",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("chart_id", Id, sa.ForeignKey(charts.c.id), nullable=False, index=True),
    sa.Column("result_id", Id, index=True),  # the exam that raised it, which it follows to any other chart
    sa.Column("live", sa.Boolean, nullable=False),
    sa.Column("since", sa.DateTime, nullable=False),
    sa.Column("until", sa.DateTime),
    sa.Column("found_at", sa.DateTime),
    sa.Column("closed_at", sa.DateTime),
    sa.Column("outcome", sa.Text),
    sa.Column("worse", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("moved", sa.JSON, nullable=False),
    sa.Column("changes", sa.JSON, nullable=False),
    sa.Column("traces", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("unwatched", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("raised_at", UtcTime, nullable=False),
    sa.Column("ended_at", UtcTime, index=True),
    sa.Column("acknowledged_at", UtcTime),
    sa.Column("acknowledged_by", sa.Text),
    sa.Column("note", sa.Text),
    sa.Column("notified", sa.Text),  # the status that the webhook last took
    sqlite_autoincrement=True,
)
