"""Reader studies. The pairs and votes that a node already has stay as they are, and belong to no study."""

import sqlalchemy as sa
from alembic import op

from reconiq.database.schema import Id, UtcTime

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.create_table(
        "studies",
        sa.Column("id", Id, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("question", sa.Text(), nullable=False),
        sa.Column("modality", sa.Text(), nullable=False),
        sa.Column("votes_each", sa.Integer()),
        sa.Column("models", sa.Text(), nullable=False),
        sa.Column("closed_at", UtcTime()),
        sa.PrimaryKeyConstraint("id", name="pk_studies"),
        sa.UniqueConstraint("name", name=op.f("uq_studies_name")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "study_versions",
        sa.Column(
            "study_id", Id, sa.ForeignKey("studies.id", name="fk_study_versions_study_id"), nullable=False
        ),
        sa.Column("slice", sa.Integer(), nullable=False),
        sa.Column("method", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("metrics", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("study_id", "slice", "method", name="pk_study_versions"),
    )
    op.create_table(
        "study_contests",
        sa.Column("id", Id, nullable=False),
        sa.Column(
            "study_id",
            Id,
            sa.ForeignKey("studies.id", name="fk_study_contests_study_id"),
            nullable=False,
            index=True,
        ),
        sa.Column("slice", sa.Integer(), nullable=False),
        sa.Column("first_method", sa.Text(), nullable=False),
        sa.Column("second_method", sa.Text(), nullable=False),
        sa.Column(
            "pair_id",
            sa.Text(),
            sa.ForeignKey("ranking_pairs.id", name="fk_study_contests_pair_id"),
            index=True,
        ),
        sa.PrimaryKeyConstraint("id", name="pk_study_contests"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "study_raters",
        sa.Column("id", Id, nullable=False),
        sa.Column(
            "study_id", Id, sa.ForeignKey("studies.id", name="fk_study_raters_study_id"), nullable=False
        ),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_study_raters"),
        sa.UniqueConstraint("study_id", "name", name=op.f("uq_study_raters_study_id_name")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "study_ballots",
        sa.Column("ballot", sa.Text(), nullable=False),
        sa.Column(
            "rater_id", Id, sa.ForeignKey("study_raters.id", name="fk_study_ballots_rater_id"), nullable=False
        ),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column(
            "contest_id",
            Id,
            sa.ForeignKey("study_contests.id", name="fk_study_ballots_contest_id"),
            nullable=False,
            index=True,
        ),
        sa.Column("swapped", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("ballot", name="pk_study_ballots"),
        sa.UniqueConstraint("rater_id", "position", name=op.f("uq_study_ballots_rater_id_position")),
    )
    op.create_table(
        "ranking_withdrawals",
        sa.Column("id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_ranking_withdrawals"),
    )
