"""Results, scanners, protocols and the record of received series."""

import sqlalchemy as sa
from alembic import op

from reconiq.database.schema import Id

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "dropped",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("objects", Id, nullable=False),
        sa.PrimaryKeyConstraint("kind", name=op.f("pk_dropped")),
    )
    op.create_table(
        "protocols",
        sa.Column("id", Id, nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("modality", sa.Text(), nullable=False),
        sa.Column("merged_into", Id),
        sa.Column("last_scored_at", sa.DateTime()),
        sa.Column("result_count", Id, nullable=False),
        sa.ForeignKeyConstraint(["merged_into"], ["protocols.id"], name=op.f("fk_protocols_merged_into")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_protocols")),
        sa.UniqueConstraint("fingerprint", name=op.f("uq_protocols_fingerprint")),
    )
    op.create_table(
        "scanners",
        sa.Column("id", Id, nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("modality", sa.Text(), nullable=False),
        sa.Column("manufacturer", sa.Text()),
        sa.Column("model", sa.Text()),
        sa.Column("serial_number", sa.Text()),
        sa.Column("station", sa.Text()),
        sa.Column("institution", sa.Text()),
        sa.Column("merged_into", Id),
        sa.Column("last_scored_at", sa.DateTime()),
        sa.Column("result_count", Id, nullable=False),
        sa.ForeignKeyConstraint(["merged_into"], ["scanners.id"], name=op.f("fk_scanners_merged_into")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_scanners")),
        sa.UniqueConstraint("fingerprint", name=op.f("uq_scanners_fingerprint")),
    )
    op.create_table(
        "series",
        sa.Column("series_uid", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("received_at", sa.DateTime(), nullable=False),
        sa.Column("due_at", sa.DateTime(), nullable=False),
        sa.Column("dispatched", sa.Boolean(), nullable=False),
        sa.Column("claim", sa.Text()),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("images", sa.Integer(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.PrimaryKeyConstraint("series_uid", name=op.f("pk_series")),
    )
    op.create_index(op.f("ix_series_state_due_at"), "series", ["state", "due_at"], unique=False)
    op.create_table(
        "shared_secrets",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_shared_secrets")),
    )
    op.create_table(
        "results",
        sa.Column("id", Id, nullable=False),
        sa.Column("series_uid", sa.Text(), nullable=False),
        sa.Column("stack", sa.Integer(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("current", sa.Boolean(), nullable=False),
        sa.Column("replaces_id", Id),
        sa.Column("images", sa.Integer(), nullable=False),
        sa.Column("study_uid", sa.Text()),
        sa.Column("accession_hash", sa.Text()),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("cohort", sa.Text(), nullable=False),
        sa.Column("scanner_id", Id),
        sa.Column("protocol_id", Id),
        sa.Column("acquired_at", sa.DateTime()),
        sa.Column("dated_at", sa.DateTime(), nullable=False),
        sa.Column("scored_at", sa.DateTime(), nullable=False),
        sa.Column("modality", sa.Text()),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("anatomy", sa.Text()),
        sa.Column("plane", sa.Text()),
        sa.Column("thickness_mm", sa.Double()),
        sa.Column("pixel_mm", sa.Double()),
        sa.Column("description", sa.Text()),
        sa.Column("software", sa.Text()),
        sa.Column("kernel", sa.Text()),
        sa.Column("algorithm", sa.Text()),
        sa.Column("kvp", sa.Double()),
        sa.Column("ctdivol_mgy", sa.Double()),
        sa.Column("exposure_mas", sa.Double()),
        sa.Column("contrast_agent", sa.Text()),
        sa.Column("sequence", sa.Text()),
        sa.Column("models", sa.Text(), nullable=False),
        sa.Column("dprime", sa.Double()),
        sa.Column("noise_hu", sa.Double()),
        sa.Column("f50_per_mm", sa.Double()),
        sa.Column("diameter_mm", sa.Double()),
        sa.Column("auc_ske", sa.Double()),
        sa.Column("auc_sks", sa.Double()),
        sa.Column("auc_hotelling", sa.Double()),
        sa.Column("perceptual", sa.Double()),
        sa.Column("acquisition", sa.JSON(), nullable=False),
        sa.Column("report", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["protocol_id"], ["protocols.id"], name=op.f("fk_results_protocol_id")),
        sa.ForeignKeyConstraint(["scanner_id"], ["scanners.id"], name=op.f("fk_results_scanner_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_results")),
    )
    op.create_index(op.f("ix_results_accession_hash"), "results", ["accession_hash"], unique=False)
    op.create_index(
        op.f("ix_results_cohort_dated_at_id"), "results", ["cohort", "dated_at", "id"], unique=False
    )
    op.create_index(op.f("ix_results_dated_at_id"), "results", ["dated_at", "id"], unique=False)
    op.create_index(
        op.f("ix_results_modality_dated_at_id"), "results", ["modality", "dated_at", "id"], unique=False
    )
    op.create_index(
        op.f("ix_results_protocol_id_dated_at_id"), "results", ["protocol_id", "dated_at", "id"], unique=False
    )
    op.create_index(
        op.f("ix_results_protocol_id_scanner_id_dated_at_id"),
        "results",
        ["protocol_id", "scanner_id", "dated_at", "id"],
        unique=False,
    )
    op.create_index(
        op.f("ix_results_scanner_id_dated_at_id"), "results", ["scanner_id", "dated_at", "id"], unique=False
    )
    op.create_index(op.f("ix_results_series_uid"), "results", ["series_uid"], unique=False)
    op.create_index(
        op.f("ix_results_status_dated_at_id"), "results", ["status", "dated_at", "id"], unique=False
    )
    op.create_index(op.f("ix_results_study_uid"), "results", ["study_uid"], unique=False)
    op.create_table(
        "result_details",
        sa.Column("result_id", Id, nullable=False),
        sa.Column("evidence", sa.JSON(), nullable=False),
        sa.Column("thumbnail", sa.LargeBinary()),
        sa.ForeignKeyConstraint(["result_id"], ["results.id"], name=op.f("fk_result_details_result_id")),
        sa.PrimaryKeyConstraint("result_id", name=op.f("pk_result_details")),
    )
