"""Dose reports, and the dose of each series and exam, filled from the headers of the stored results.

The rules are those of `fleet.dose.refresh` when this was written. The imaged length of a stored result is not
known, so its exam gets no lower bound on DLP.
"""

import math
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"

_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")

_SERIES = """
INSERT INTO series_doses (result_id, source, ctdivol_mgy, phantom_cm, diameter_mm)
SELECT id, CASE WHEN ctdivol_mgy > 0 THEN 'headers' END, ctdivol_mgy, CAST({phantom} AS INTEGER), value
FROM results LEFT JOIN result_values ON result_id = id AND measure = 'diameter_mm'
WHERE "current" AND modality = 'CT'
"""
_IS_HEAD = "EXISTS (SELECT 1 FROM results WHERE id = result_id AND anatomy = 'head')"
_WITHHELD = f"""
UPDATE series_doses SET withheld = CASE
    WHEN source IS NULL THEN 'no CTDIvol is stated'
    WHEN phantom_cm IS NULL THEN 'the phantom that CTDIvol refers to is not stated'
    WHEN diameter_mm IS NULL THEN 'the patient''s size could not be measured'
    WHEN phantom_cm NOT IN (16, 32) OR (phantom_cm = 32 AND {_IS_HEAD})
        THEN 'the AAPM gives no factor for this part of the body on this CTDI phantom'
    WHEN diameter_mm < CASE WHEN phantom_cm = 32 THEN 80 ELSE 60 END
        OR diameter_mm > CASE WHEN {_IS_HEAD} THEN 260 WHEN phantom_cm = 32 THEN 450 ELSE 550 END
        THEN 'the patient''s size is outside the range of the AAPM''s factors'
END
"""
_SSDE = f"""
UPDATE series_doses SET ssde_mgy = CASE
    WHEN phantom_cm = 32 THEN ctdivol_mgy * 3.704369 * exp(-0.03671937 * diameter_mm / 10)
    WHEN {_IS_HEAD} THEN ctdivol_mgy * 1.9852 * exp(-0.0486 * diameter_mm / 10)
    ELSE ctdivol_mgy * 1.874799 * exp(-0.03871313 * diameter_mm / 10)
END WHERE withheld IS NULL
"""
_COPIED = "study_uid, acquired_at, dated_at, modality, cohort, scanner_id, protocol_id"
_DOSE = "source, phantom_cm, diameter_mm, ssde_mgy, withheld"
_EXAMS = f"""
INSERT INTO exam_doses (filed_with_id, result_id, ctdivol_mgy, {_COPIED}, {_DOSE})
SELECT id, id, ctdivol_mgy, {_COPIED}, {_DOSE} FROM (
    SELECT id, series_doses.ctdivol_mgy, {_COPIED}, {_DOSE}, row_number() OVER (
        PARTITION BY study_uid
        ORDER BY status = 'scored' DESC, cohort IN ('patient', 'phantom') DESC, result_id IS NOT NULL DESC,
            coalesce(results.ctdivol_mgy, 0.001) * coalesce(CAST({{slices}} AS INTEGER), 0)
                * coalesce(thickness_mm, 1) * CASE WHEN diameter_mm IS NULL THEN 1 ELSE 2 END DESC,
            series_uid, stack
    ) AS place
    FROM results LEFT JOIN series_doses ON result_id = id
    WHERE "current" AND study_uid IN (SELECT study_uid FROM exams)
) AS ranked WHERE place = 1
"""


def upgrade() -> None:
    op.create_table(
        "dose_reports",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("study_uid", sa.Text, sa.ForeignKey("exams.study_uid"), nullable=False),
        sa.Column("instance_uid", sa.Text, nullable=False),
        sa.Column("written_at", sa.Text, nullable=False),
        sa.Column("accession_hash", sa.Text),
        *_filing_columns(),
        sa.Column("total_dlp_mgy_cm", sa.Double),
        sa.Column("acquisition", sa.JSON, nullable=False),
        sa.Column("events", sa.JSON, nullable=False),
        sa.UniqueConstraint("study_uid", "instance_uid", name=op.f("uq_dose_reports_study_uid_instance_uid")),
    )
    op.create_table(
        "series_doses",
        sa.Column("result_id", _ID, sa.ForeignKey("results.id"), primary_key=True),
        sa.Column("image_event_uids", sa.JSON),
        sa.Column("length_mm", sa.Double),
        sa.Column("event_uid", sa.Text),
        *_dose_columns(),
    )
    op.create_table(
        "exam_doses",
        sa.Column("study_uid", sa.Text, sa.ForeignKey("exams.study_uid"), primary_key=True),
        sa.Column("filed_with_id", _ID, sa.ForeignKey("results.id")),
        *_filing_columns(),
        sa.Column("modality", sa.Text),
        sa.Column("cohort", sa.Text, nullable=False),
        sa.Column("result_id", _ID, sa.ForeignKey("results.id")),
        sa.Column("least_dlp_mgy_cm", sa.Double),
        *_dose_columns(),
    )
    _fill(op.get_bind())
    for table, *columns in (
        ("dose_reports", "accession_hash"),
        ("dose_reports", "scanner_id"),
        ("dose_reports", "protocol_id"),
        ("exam_doses", "dated_at", "study_uid"),
        ("exam_doses", "scanner_id", "dated_at", "study_uid"),
        ("exam_doses", "protocol_id", "dated_at", "study_uid"),
        ("exam_doses", "protocol_id", "scanner_id", "dated_at", "study_uid"),
    ):
        op.create_index(op.f("_".join(["ix", table, *columns])), table, columns)


def _fill(connection: sa.Connection) -> None:
    field = "{} ->> '{}'"
    if connection.dialect.name == "sqlite":
        field = "json_extract({}, '$.{}')"
        driver: Any = connection.connection.driver_connection
        driver.create_function("exp", 1, math.exp)  # Not every build of SQLite has it.
    op.execute(_SERIES.format(phantom=field.format("acquisition", "ctdi_phantom_cm")))
    op.execute(_WITHHELD)
    op.execute(_SSDE)
    op.execute(_EXAMS.format(slices=field.format("report", "slices")))


def _filing_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("scanner_id", _ID, sa.ForeignKey("scanners.id")),
        sa.Column("protocol_id", _ID, sa.ForeignKey("protocols.id")),
        sa.Column("acquired_at", sa.DateTime),
        sa.Column("dated_at", sa.DateTime, nullable=False),
    ]


def _dose_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("source", sa.Text),
        sa.Column("phantom_cm", sa.Integer),
        *(sa.Column(name, sa.Double) for name in ("ctdivol_mgy", "diameter_mm", "ssde_mgy", "dlp_mgy_cm")),
        sa.Column("withheld", sa.Text),
    ]
