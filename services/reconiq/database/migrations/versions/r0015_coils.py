"""The coil of each MR chart, and the voxel size of each of its exams.

A chart that is already stored has no coil until its next exam, which `fleet.drift.rereading` gives it.
"""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("charts", sa.Column("coil", sa.Text, nullable=False, server_default=""))
    op.add_column("chart_points", sa.Column("pixel_mm", sa.Double))
    op.add_column("chart_points", sa.Column("thickness_mm", sa.Double))
