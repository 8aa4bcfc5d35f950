"""Alerts that a chart took over from another model version's."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("alerts", sa.Column("inherited", sa.Boolean(), nullable=False, server_default=sa.false()))
