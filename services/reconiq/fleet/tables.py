"""The tables of results. None holds a patient's name, ID, birth date or accession number."""

import sqlalchemy as sa

from reconiq.database.schema import Id, UtcTime, metadata

SCANNER_TAGS = ("manufacturer", "model", "serial_number", "station", "institution")

HEADERS = (
    "description",
    "software",
    "kernel",
    "algorithm",
    "kvp",
    "ctdivol_mgy",
    "exposure_mas",
    "contrast_agent",
    "sequence",
)
"""The fields of `Acquisition` that have a column in `results`; all of them are in its `acquisition`."""

scanners = sa.Table(
    "scanners",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("fingerprint", sa.Text, nullable=False, unique=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("modality", sa.Text, nullable=False),
    *(sa.Column(tag, sa.Text) for tag in SCANNER_TAGS),
    sa.Column("merged_into", Id, sa.ForeignKey("scanners.id")),
    sa.Column("last_scored_at", UtcTime),
    sa.Column("result_count", Id, nullable=False),  # current results, kept so that no page counts rows
)

protocols = sa.Table(
    "protocols",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("fingerprint", sa.Text, nullable=False, unique=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("modality", sa.Text, nullable=False),
    sa.Column("merged_into", Id, sa.ForeignKey("protocols.id")),
    sa.Column("last_scored_at", UtcTime),
    sa.Column("result_count", Id, nullable=False),
)

results = sa.Table(
    "results",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("series_uid", sa.Text, nullable=False, index=True),
    sa.Column("stack", sa.Integer, nullable=False),  # one series may hold several phases or echoes
    sa.Column("label", sa.Text, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("current", sa.Boolean, nullable=False),
    sa.Column("replaces_id", Id),
    sa.Column("images", sa.Integer, nullable=False),  # DICOM objects in the whole series when it was scored
    sa.Column("passed_over", sa.Integer, nullable=False, server_default="0"),  # see `ScoredSeries`
    sa.Column("digest", sa.Text),  # of those objects; null in the results of release 0.1.0
    sa.Column("cover", sa.Text),  # a digest of whose images the stack has, and of their UIDs
    sa.Column("study_uid", sa.Text, index=True),
    sa.Column("accession_hash", sa.Text, index=True),
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("cohort", sa.Text, nullable=False),
    sa.Column("scanner_id", Id, sa.ForeignKey("scanners.id")),
    sa.Column("protocol_id", Id, sa.ForeignKey("protocols.id")),
    sa.Column("acquired_at", sa.DateTime),  # the scanner's own clock, without a zone
    sa.Column("dated_at", sa.DateTime, nullable=False),  # acquired_at or, if that is unfit, scored_at
    sa.Column("scored_at", UtcTime, nullable=False),
    sa.Column("modality", sa.Text),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("anatomy", sa.Text),
    sa.Column("plane", sa.Text),
    sa.Column("thickness_mm", sa.Double),
    sa.Column("pixel_mm", sa.Double),
    sa.Column("description", sa.Text),
    sa.Column("software", sa.Text),
    sa.Column("kernel", sa.Text),
    sa.Column("algorithm", sa.Text),
    sa.Column("kvp", sa.Double),
    sa.Column("ctdivol_mgy", sa.Double),
    sa.Column("exposure_mas", sa.Double),
    sa.Column("contrast_agent", sa.Text),
    sa.Column("sequence", sa.Text),
    sa.Column("acquisition", sa.JSON, nullable=False),
    sa.Column("report", sa.JSON, nullable=False),  # all but its measures and its evidence
    sa.Index(None, "dated_at", "id"),
    sa.Index(None, "protocol_id", "scanner_id", "dated_at", "id"),
    *(
        sa.Index(None, name, "dated_at", "id")
        for name in ("scanner_id", "protocol_id", "modality", "status", "cohort")
    ),
)

result_values = sa.Table(
    "result_values",
    metadata,
    sa.Column("result_id", Id, sa.ForeignKey("results.id"), primary_key=True),
    sa.Column("measure", sa.Text, primary_key=True),  # its name in the catalogue
    sa.Column("value", sa.Double, nullable=False),
    sa.Column("low", sa.Double, nullable=False),
    sa.Column("high", sa.Double, nullable=False),
)

result_details = sa.Table(
    "result_details",
    metadata,
    sa.Column("result_id", Id, sa.ForeignKey("results.id"), primary_key=True),
    sa.Column("evidence", sa.JSON, nullable=False),
    sa.Column("thumbnail", sa.LargeBinary),
)
