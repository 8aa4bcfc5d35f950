"""The table of standings. Results from before it existed have no row, and neither lend nor borrow."""

import sqlalchemy as sa

from reconiq.database.schema import Id, metadata
from reconiq.fleet.tables import results

standings = sa.Table(
    "standings",
    metadata,
    sa.Column("result_id", Id, sa.ForeignKey(results.c.id), primary_key=True),
    sa.Column("dated_at", sa.DateTime, nullable=False),  # as in `results`, so that one index finds a history
    # Each key is null unless the result has an MTF, or the transfer of a pair or an insert, to lend with that key.
    sa.Column("resolution_key", sa.Text),
    sa.Column("transfer_key", sa.Text),
    sa.Column("standing", sa.JSON, nullable=False),
    sa.Index(None, "resolution_key", "dated_at"),
    sa.Index(None, "transfer_key", "dated_at"),
)
