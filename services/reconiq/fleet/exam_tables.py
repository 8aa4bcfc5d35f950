"""The tables of exams and their dose. None holds a patient's name, ID, birth date or accession number.

A result belongs to the exam that its `study_uid` names. `fleet.dose.refresh` keeps the two tables of doses.
"""

from typing import Any

import sqlalchemy as sa

from reconiq.database.schema import Id, UtcTime, metadata
from reconiq.fleet.tables import protocols, results, scanners

exams = sa.Table(
    "exams",
    metadata,
    sa.Column("study_uid", sa.Text, primary_key=True),
    sa.Column("first_seen_at", UtcTime, nullable=False),  # by the node's clock, which no scanner can upset
)

exam_series = sa.Table(
    "exam_series",
    metadata,
    # The study is part of the key, because faulty senders use one Series Instance UID in several studies.
    sa.Column("study_uid", sa.Text, sa.ForeignKey(exams.c.study_uid), primary_key=True),
    sa.Column("series_uid", sa.Text, primary_key=True, index=True),
    sa.Column("kind", sa.Text, nullable=False),  # the kind of DICOM object in it, such as "images"
)

dose_reports = sa.Table(
    "dose_reports",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("study_uid", sa.Text, sa.ForeignKey(exams.c.study_uid), nullable=False),
    sa.Column("instance_uid", sa.Text, nullable=False),
    sa.Column("written_at", sa.Text, nullable=False),  # see `DoseReport`
    sa.Column("accession_hash", sa.Text, index=True),
    sa.Column("scanner_id", Id, sa.ForeignKey(scanners.c.id), index=True),
    sa.Column("protocol_id", Id, sa.ForeignKey(protocols.c.id), index=True),
    sa.Column("acquired_at", sa.DateTime),  # these two are as in `results`
    sa.Column("dated_at", sa.DateTime, nullable=False),
    sa.Column("total_dlp_mgy_cm", sa.Double),
    sa.Column("acquisition", sa.JSON, nullable=False),
    sa.Column("events", sa.JSON, nullable=False),
    sa.UniqueConstraint("study_uid", "instance_uid"),
)


def _dose_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("source", sa.Text),
        sa.Column("ctdivol_mgy", sa.Double),
        sa.Column("phantom_cm", sa.Integer),
        sa.Column("diameter_mm", sa.Double),
        sa.Column("ssde_mgy", sa.Double),
        sa.Column("dlp_mgy_cm", sa.Double),
        sa.Column("withheld", sa.Text),
    ]


# A row for each current CT result. `SeriesDose` explains the columns.
series_doses = sa.Table(
    "series_doses",
    metadata,
    sa.Column("result_id", Id, sa.ForeignKey(results.c.id), primary_key=True),
    sa.Column("image_event_uids", sa.JSON),  # the irradiation events that its images name
    sa.Column("length_mm", sa.Double),  # the stretch of table that they show
    sa.Column("event_uid", sa.Text),
    *_dose_columns(),
)

# A row for each exam that has a current result, of CT or MR, or a dose report. `ExamDose` explains the columns.
exam_doses = sa.Table(
    "exam_doses",
    metadata,
    sa.Column("study_uid", sa.Text, sa.ForeignKey(exams.c.study_uid), primary_key=True),
    # The next six columns are copied from this result or, if it is null, from the exam's first report.
    sa.Column("filed_with_id", Id, sa.ForeignKey(results.c.id)),
    sa.Column("acquired_at", sa.DateTime),
    sa.Column("dated_at", sa.DateTime, nullable=False),
    sa.Column("modality", sa.Text),
    sa.Column("cohort", sa.Text, nullable=False),
    sa.Column("scanner_id", Id, sa.ForeignKey(scanners.c.id)),
    sa.Column("protocol_id", Id, sa.ForeignKey(protocols.c.id)),
    sa.Column("result_id", Id, sa.ForeignKey(results.c.id)),
    sa.Column("least_dlp_mgy_cm", sa.Double),
    *_dose_columns(),
    sa.Index(None, "dated_at", "study_uid"),
    sa.Index(None, "scanner_id", "dated_at", "study_uid"),
    sa.Index(None, "protocol_id", "dated_at", "study_uid"),
    sa.Index(None, "protocol_id", "scanner_id", "dated_at", "study_uid"),
)
