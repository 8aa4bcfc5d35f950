"""Logins: the cookie that stands for a token, and the record of those that Log out has ended.

The token itself signs its cookie. So every replica can check it, logging in writes nothing, and a change to the
token's line in the file applies to its sessions at once.
"""

import hashlib
import secrets
import time
from datetime import UTC, datetime

import sqlalchemy as sa
from itsdangerous import TimestampSigner

from reconiq.database.engine import Database, upsert
from reconiq.database.schema import UtcTime, metadata, now
from reconiq.rpc.people import Person
from reconiq.rpc.tokens import Listing

ended_sessions = sa.Table(
    "ended_sessions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("expires_at", UtcTime, nullable=False),  # when the cookie lapses, and the row may go
)
_CLOCK_MARGIN_S = (
    86400  # An ended session is remembered this much longer, in case a replica's clock is behind.
)


class Sessions:
    """A cookie holds a random id and the time at which it lapses, which no later setting can extend."""

    def __init__(self, database: Database, lifetime_s: int) -> None:
        self._database = database
        self.lifetime_s = lifetime_s

    def begin(self, token: str) -> str:
        """A new cookie for a token that has been checked."""
        return _signer(token).sign(f"{secrets.token_hex(16)}.{int(time.time()) + self.lifetime_s}").decode()

    def holder(self, cookie: str, listing: Listing) -> Person | None:
        """Whose session this is, or None if it is over. Raises `Unavailable` if the database cannot say."""
        if (found := self._verified(cookie, listing)) is None:
            return None
        person, session_id, _ = found
        with self._database.read() as connection:
            ended = connection.scalar(sa.select(sa.exists().where(ended_sessions.c.id == session_id)))
        return None if ended else person

    def end(self, cookie: str, listing: Listing) -> None:
        """Make every copy of the cookie useless, on every replica."""
        if (found := self._verified(cookie, listing)) is None:
            return
        _, session_id, lapses = found
        expires_at = datetime.fromtimestamp(lapses + _CLOCK_MARGIN_S, UTC)
        with self._database.write() as connection:
            connection.execute(ended_sessions.delete().where(ended_sessions.c.expires_at < now()))
            row = upsert(connection, ended_sessions).values(id=session_id, expires_at=expires_at)
            connection.execute(row.on_conflict_do_nothing())

    def _verified(self, cookie: str, listing: Listing) -> tuple[Person, str, int] | None:
        """The cookie's holder, id and time of lapsing, if a listed token signed it and it has not lapsed."""
        for token, person in listing.people.items():
            if _signer(token).validate(cookie, max_age=self.lifetime_s):
                session_id, lapses, *_ = cookie.split(".")
                if lapses.isdecimal() and int(lapses) > time.time():
                    return person, session_id, int(lapses)
        return None


def _signer(token: str) -> TimestampSigner:
    return TimestampSigner(token, salt="reconiq login", digest_method=hashlib.sha256)
