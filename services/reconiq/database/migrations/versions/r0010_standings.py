"""What each CT result lacks, and can lend to other series. Results that are already stored have no row."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "standings",
        sa.Column("result_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("dated_at", sa.DateTime(), nullable=False),
        sa.Column("resolution_key", sa.Text()),
        sa.Column("transfer_key", sa.Text()),
        sa.Column("standing", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["result_id"], ["results.id"], name=op.f("fk_standings_result_id")),
        sa.PrimaryKeyConstraint("result_id", name=op.f("pk_standings")),
    )
    for key in ("resolution_key", "transfer_key"):
        op.create_index(op.f(f"ix_standings_{key}_dated_at"), "standings", [key, "dated_at"])
