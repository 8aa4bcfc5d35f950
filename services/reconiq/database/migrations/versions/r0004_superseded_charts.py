"""Charts that another model version has superseded."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("charts", sa.Column("superseded", sa.Boolean(), nullable=False, server_default=sa.false()))
