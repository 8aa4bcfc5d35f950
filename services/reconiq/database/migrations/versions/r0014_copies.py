"""What tells a corrected copy of a series from the one that was scored, and the study of each received series.

Rows that are already stored have none of these. The worker files their images by study when it next meets them.
"""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("results", sa.Column("digest", sa.Text))
    op.add_column("results", sa.Column("cover", sa.Text))
    op.add_column("results", sa.Column("passed_over", sa.Integer, nullable=False, server_default="0"))
    op.add_column("series", sa.Column("study_uid", sa.Text))
