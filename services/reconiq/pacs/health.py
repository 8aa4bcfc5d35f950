"""Finding out whether the database could record an image now, before a sender has to."""

import secrets
import time

from reconiq import logs
from reconiq.database.engine import Database
from reconiq.database.schema import now
from reconiq.errors import Unavailable
from reconiq.pacs.arrivals import PATIENCE_S
from reconiq.pacs.backlog import State
from reconiq.pacs.tables import series

log = logs.get_logger(__name__)

# These times are our own choice.
_SILENCE_S = 2 * PATIENCE_S  # A trial write that has not ended by then counts as failed.
_REST_PER_INSPECTION = 100  # Reading a whole SQLite file takes at most a hundredth of the time.


class DatabaseHealth:
    """The outcome of the latest checks, which background loops make by calling `try_write` and `inspect`.

    Probes and senders read only `problem`, so they get their answer at once even while the database hangs.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._failure: str | None = None
        self._trying_since: float | None = None
        self._inspect_at = 0.0

    @property
    def problem(self) -> str | None:
        """Why the database cannot be used, or None if it can."""
        since = self._trying_since
        hangs = since is not None and time.monotonic() - since > _SILENCE_S
        return self._failure or ("the database does not answer" if hangs else None)

    def require(self) -> None:
        if problem := self.problem:
            raise Unavailable(problem)

    def try_write(self) -> None:
        """Commit a row's insertion into the backlog together with its removal, so that no reader sees it.

        A query would not do, since it succeeds on a database that is locked, read-only or full.
        """
        key, moment = f"trial {secrets.token_hex(8)}", now()
        row = {"state": State.PURGED, "sender": "", "dispatched": False, "attempts": 0, "images": 0}
        self._trying_since = time.monotonic()
        try:
            with self._database.write(patience_s=PATIENCE_S) as connection:
                connection.execute(
                    series.insert().values(series_uid=key, received_at=moment, due_at=moment, **row)
                )
                connection.execute(series.delete().where(series.c.series_uid == key))
        except Exception as error:
            unexpected = f"the database refuses a trial write ({type(error).__name__})"
            self._failure = str(error) if isinstance(error, Unavailable) else unexpected
            raise
        finally:
            self._trying_since = None
        if self._failure:
            log.info("the database can be used again")
        self._failure = None

    def inspect(self) -> None:
        """Look for damage in an SQLite file. The larger the file is, the less often all of it is read."""
        whole = (started := time.monotonic()) >= self._inspect_at
        self._database.inspect(whole=whole)
        if whole:
            self._inspect_at = started + _REST_PER_INSPECTION * (time.monotonic() - started)
