"""The record of what has been received, and so of which scores are owed."""

import sqlalchemy as sa

from reconiq.database.schema import Id, UtcTime, metadata

series = sa.Table(
    "series",
    metadata,
    sa.Column("series_uid", sa.Text, primary_key=True),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("sender", sa.Text, nullable=False),  # the calling AE title
    sa.Column("received_at", UtcTime, nullable=False),  # of the latest image
    sa.Column("due_at", UtcTime, nullable=False),  # end of the quiet time, of a back-off or of a lease
    sa.Column("dispatched", sa.Boolean, nullable=False),
    sa.Column("claim", sa.Text),  # a worker's token; a late image clears it
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("images", sa.Integer, nullable=False),  # in the spool when it was last scored
    sa.Column("reason", sa.Text),
    sa.Index(None, "state", "due_at"),
)

dropped = sa.Table(
    "dropped",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),  # the SOP class's name
    sa.Column("objects", Id, nullable=False),
)
