"""The record of what has been received, and so of which series still need scoring."""

import sqlalchemy as sa

from reconiq.database.schema import Id, UtcTime, metadata

series = sa.Table(
    "series",
    metadata,
    # This holds `ExamSeries.key`. The column keeps its name, so that an older gateway can write during an upgrade.
    sa.Column("series_uid", sa.Text, primary_key=True),
    sa.Column("study_uid", sa.Text),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("sender", sa.Text, nullable=False),  # the calling AE title
    sa.Column("received_at", UtcTime, nullable=False),  # when its latest image came
    # When its quiet time ends, or it left quarantine. Retries do not move this. Earlier releases left it null.
    sa.Column("complete_at", UtcTime),
    sa.Column("due_at", UtcTime, nullable=False),  # when its quiet time, retry wait or lease ends
    sa.Column("dispatched", sa.Boolean, nullable=False),  # whether workers have been told through Redis
    sa.Column("claim", sa.Text),  # a worker's token; a late image clears it
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("images", sa.Integer, nullable=False),  # how many the spool held when it was last scored
    sa.Column("reason", sa.Text),  # why it failed, or why some of its images were not used
    sa.Index(None, "state", "due_at"),
)

dropped = sa.Table(
    "dropped",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),  # the SOP class's name
    sa.Column("objects", Id, nullable=False),
)
