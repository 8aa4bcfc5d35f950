"""A record that images are being refused, as when the spool is full.

It is kept in the database, because the dashboard may run in another process than the gateway that refuses.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa

from reconiq.database.engine import Database, upsert
from reconiq.database.schema import UtcTime, metadata, now
from reconiq.errors import Unavailable

refusals = sa.Table(
    "refusals",
    metadata,
    sa.Column("reason", sa.Text, primary_key=True),
    sa.Column("since", UtcTime, nullable=False),
    sa.Column("last_at", UtcTime, nullable=False),
)

_REST_S = 10  # Senders may be refused many times a second, and only one refusal in this time is written.
_PATIENCE_S = 0.5  # The sender is waiting for its answer, so a busy database is not waited for.


class Refusals:
    """One gateway's part in the record. It lasts from a refusal until that gateway next keeps an image."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._may_be_listed = True  # The process before this one may have left a record.
        self._write_again_at = 0.0

    @contextmanager
    def noted(self) -> Iterator[None]:
        """Record whether the block, which stores an image, raises `Unavailable`."""
        try:
            yield
        except Unavailable as error:
            with suppress(Unavailable):
                self._record(str(error))
            raise
        if self._may_be_listed:
            with suppress(Unavailable):
                self._clear()

    def _record(self, reason: str) -> None:
        if time.monotonic() >= self._write_again_at:
            self._write_again_at, moment = time.monotonic() + _REST_S, now()
            with self._database.write(patience_s=_PATIENCE_S) as connection:
                row = upsert(connection, refusals).values(reason=reason, since=moment, last_at=moment)
                connection.execute(
                    row.on_conflict_do_update(index_elements=["reason"], set_={"last_at": moment})
                )
            self._may_be_listed = True

    def _clear(self) -> None:
        if latest_refusal(self._database):
            with self._database.write(patience_s=_PATIENCE_S) as connection:
                connection.execute(refusals.delete())
        self._may_be_listed, self._write_again_at = False, 0.0


def latest_refusal(database: Database) -> sa.Row[Any] | None:
    """Why images are being refused, since when, and when one last was; or None if they are being kept."""
    with database.read() as connection:
        return connection.execute(sa.select(refusals).order_by(refusals.c.last_at.desc())).first()
