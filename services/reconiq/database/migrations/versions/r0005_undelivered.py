"""Messages that were given up on."""

import sqlalchemy as sa
from alembic import op

from reconiq.database.schema import Id

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("owed", sa.Column("first_tried_at", sa.DateTime()))
    op.create_table(
        "undelivered",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject_id", Id, nullable=False),
        sa.Column("given_up_at", sa.DateTime(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("kind", "subject_id", name=op.f("pk_undelivered")),
    )
