"""The ranking app."""

import sqlalchemy as sa
from alembic import op

from reconiq.database.schema import Id

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "ranking_images",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("png", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ranking_images")),
    )
    op.create_table(
        "ranking_pairs",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("first", sa.Text(), nullable=False),
        sa.Column("second", sa.Text(), nullable=False),
        sa.Column("reference", sa.Text()),
        sa.Column("modality", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("model", sa.Text()),
        sa.Column("lead", sa.Double()),
        sa.ForeignKeyConstraint(["first"], ["ranking_images.id"], name=op.f("fk_ranking_pairs_first")),
        sa.ForeignKeyConstraint(
            ["reference"], ["ranking_images.id"], name=op.f("fk_ranking_pairs_reference")
        ),
        sa.ForeignKeyConstraint(["second"], ["ranking_images.id"], name=op.f("fk_ranking_pairs_second")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ranking_pairs")),
    )
    op.create_table(
        "ranking_votes",
        sa.Column("id", Id, nullable=False),
        sa.Column("ballot", sa.Text(), nullable=False),
        sa.Column("pair_id", sa.Text(), nullable=False),
        sa.Column("rater", sa.Text(), nullable=False),
        sa.Column("swapped", sa.Boolean(), nullable=False),
        sa.Column("choice", sa.Text(), nullable=False),
        sa.Column("voted_at", sa.DateTime()),
        sa.ForeignKeyConstraint(["pair_id"], ["ranking_pairs.id"], name=op.f("fk_ranking_votes_pair_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ranking_votes")),
        sa.UniqueConstraint("ballot", name=op.f("uq_ranking_votes_ballot")),
    )
    op.create_index(
        op.f("ix_ranking_votes_rater_pair_id"), "ranking_votes", ["rater", "pair_id"], unique=False
    )
