"""The tables of a site's labels, its tolerances, and the alerts on phantom scans."""

import sqlalchemy as sa

from reconiq.database.schema import Id, UtcTime, metadata
from reconiq.fleet.decisions import decisions
from reconiq.fleet.tables import protocols, scanners

# A label names a series by its UIDs, or a protocol by its fingerprint, so it outlasts rescoring and merging.
labels = sa.Table(
    "labels",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("decision_id", Id, sa.ForeignKey(decisions.c.id), nullable=False),
    sa.Column("study_uid", sa.Text),
    sa.Column("series_uid", sa.Text, index=True),
    sa.Column("protocol_fingerprint", sa.Text, index=True),
    sa.Column("cohort", sa.Text),  # empty if the decision was to go by the pixels again
    sqlite_autoincrement=True,
)

tolerances = sa.Table(
    "tolerances",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("modality", sa.Text, nullable=False),
    sa.Column("measure", sa.Text, nullable=False),  # or `tolerances.INTERVAL`
    sa.Column("scanner_id", Id, sa.ForeignKey(scanners.c.id)),  # empty for every scanner
    sa.Column("protocol_id", Id, sa.ForeignKey(protocols.c.id)),  # empty for every protocol
    sa.Column("least", sa.Double),
    sa.Column("most", sa.Double),
    sqlite_autoincrement=True,
)

qa_alerts = sa.Table(
    "qa_alerts",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("scanner_id", Id, sa.ForeignKey(scanners.c.id), nullable=False),
    sa.Column("protocol_id", Id, sa.ForeignKey(protocols.c.id), nullable=False),
    sa.Column("result_id", Id, nullable=False),  # the latest failing scan
    sa.Column("reasons", sa.JSON, nullable=False),  # a clause for each measure and set-up that fails
    sa.Column("live", sa.Boolean, nullable=False),
    sa.Column("since", sa.DateTime, nullable=False),  # the first failing scan
    sa.Column("until", sa.DateTime),  # the latest scan when it ended
    sa.Column("outcome", sa.Text),
    sa.Column("raised_at", UtcTime, nullable=False),
    sa.Column("ended_at", UtcTime, index=True),
    sa.Column("acknowledged_at", UtcTime),
    sa.Column("acknowledged_by", sa.Text),
    sa.Column("note", sa.Text),
    sa.Column("notified", sa.Text),  # the status that the webhook last took
    sa.Index(None, "scanner_id", "protocol_id"),
    sqlite_autoincrement=True,
)
