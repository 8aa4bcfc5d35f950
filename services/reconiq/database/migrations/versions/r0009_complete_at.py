"""The time since which each received series has been waiting for its score."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("series", sa.Column("complete_at", sa.DateTime()))
