"""Deleting the pictures of old results. Their numbers and curves stay."""

from datetime import timedelta
from itertools import takewhile

import sqlalchemy as sa

from reconiq.database.engine import Database
from reconiq.database.schema import now
from reconiq.fleet.tables import result_details, results

_BATCH = 200  # results in one transaction, which is then too short to hold up a sender


class PictureExpiry:
    """Walks the results in the order in which they were stored, so each is looked at once in a process's life."""

    def __init__(self, database: Database, kept_for: timedelta) -> None:
        self._database, self._kept_for = database, kept_for
        self._done_to = 0

    def expire_next(self) -> bool:
        """Delete the pictures of a batch of results that are old enough, and return whether there was one."""
        details = result_details.c
        query = sa.select(results.c.id, results.c.scored_at, details.thumbnail.is_not(None).label("pictured"))
        query = query.join_from(results, result_details).where(results.c.id > self._done_to)
        with self._database.read() as connection:
            rows = connection.execute(query.order_by(results.c.id).limit(_BATCH)).all()
        moment = now()
        # A result that a wrong clock dated in the future keeps its picture, and must not hold up those after it.
        passed = list(takewhile(lambda row: not moment - self._kept_for < row.scored_at <= moment, rows))
        if expired := [row.id for row in passed if row.pictured and row.scored_at <= moment]:
            with self._database.write() as connection:
                connection.execute(
                    result_details.update().where(details.result_id.in_(expired)).values(thumbnail=None)
                )
        self._done_to = passed[-1].id if passed else self._done_to
        return bool(passed)
