"""A reader study's tables. Its pairs and votes are ordinary ones, and these tables say what they stand for."""

import sqlalchemy as sa

from reconiq.database.schema import Id, UtcTime, metadata

studies = sa.Table(
    "studies",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("question", sa.Text, nullable=False),
    sa.Column("modality", sa.Text, nullable=False),
    sa.Column("votes_each", sa.Integer),  # the most that a rater is asked for; empty means every pair
    sa.Column("models", sa.Text, nullable=False),  # the versions of the models behind `metrics`
    sa.Column("closed_at", UtcTime),
    sqlite_autoincrement=True,
)

# One row for each method's version of each slice. A case is all the slices of one subject.
versions = sa.Table(
    "study_versions",
    metadata,
    sa.Column("study_id", Id, sa.ForeignKey("studies.id"), primary_key=True),
    sa.Column("slice", sa.Integer, primary_key=True),
    sa.Column("method", sa.Text, primary_key=True),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("metrics", sa.JSON, nullable=False),  # by name, as they were before anyone had voted
)

# One row for each two methods on each slice. `first_method` made the pair's first image.
contests = sa.Table(
    "study_contests",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("study_id", Id, sa.ForeignKey("studies.id"), nullable=False, index=True),
    sa.Column("slice", sa.Integer, nullable=False),
    sa.Column("first_method", sa.Text, nullable=False),
    sa.Column("second_method", sa.Text, nullable=False),
    # This is empty where the two methods gave the same picture, which is a tie that nobody need be shown.
    sa.Column("pair_id", sa.Text, sa.ForeignKey("ranking_pairs.id"), index=True),
    sqlite_autoincrement=True,
)

raters = sa.Table(
    "study_raters",
    metadata,
    sa.Column("id", Id, primary_key=True),
    sa.Column("study_id", Id, sa.ForeignKey("studies.id"), nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.UniqueConstraint("study_id", "name"),
    sqlite_autoincrement=True,
)

# What each rater is to be shown, in order. A ballot is done when `ranking_votes` holds a vote with its id.
ballots = sa.Table(
    "study_ballots",
    metadata,
    sa.Column("ballot", sa.Text, primary_key=True),
    sa.Column("rater_id", Id, sa.ForeignKey("study_raters.id"), nullable=False),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("contest_id", Id, sa.ForeignKey("study_contests.id"), nullable=False, index=True),
    sa.Column("swapped", sa.Boolean, nullable=False),  # true if the second image goes on the left
    sa.UniqueConstraint("rater_id", "position"),
)

# The pairs that only invited raters may be shown, and only in the order of their study's design.
reserved_pairs = (
    sa.select(contests.c.pair_id)
    .join(studies)
    .where(studies.c.closed_at.is_(None), contests.c.pair_id.is_not(None))
)
