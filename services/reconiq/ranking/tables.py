"""The ranking app's tables. They hold pixels and votes: no path, tag or UID of the scans behind them."""

import sqlalchemy as sa

from reconiq.database.schema import Id, UtcTime, metadata

images = sa.Table(
    "ranking_images",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("png", sa.LargeBinary, nullable=False),
)

pairs = sa.Table(
    "ranking_pairs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("first", sa.Text, sa.ForeignKey("ranking_images.id"), nullable=False),
    sa.Column("second", sa.Text, sa.ForeignKey("ranking_images.id"), nullable=False),
    sa.Column("reference", sa.Text, sa.ForeignKey("ranking_images.id")),
    sa.Column("modality", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("model", sa.Text),  # the version of the model that computed `lead`
    sa.Column("lead", sa.Double),  # the first image's score minus the second's, in log-odds
)

votes = sa.Table(
    "ranking_votes",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("ballot", sa.Text, nullable=False, unique=True),  # a vote that is sent twice counts once
    sa.Column("pair_id", sa.Text, sa.ForeignKey("ranking_pairs.id"), nullable=False),
    sa.Column("rater", sa.Text, nullable=False),
    sa.Column("swapped", sa.Boolean, nullable=False),  # true if the second image was on the left
    sa.Column("choice", sa.Text, nullable=False),
    sa.Column("voted_at", UtcTime),
    sa.Index(None, "rater", "pair_id"),
)

# The stamps of votes that were undone. A vote that stalled on its way may arrive after its own undoing.
withdrawals = sa.Table("ranking_withdrawals", metadata, sa.Column("id", sa.Text, primary_key=True))
