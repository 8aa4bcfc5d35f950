"""Bring a database to this release's schema, or check that it is there."""

from functools import cache
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from reconiq.database.engine import Database
from reconiq.errors import Misconfigured, Unavailable

_SCRIPTS = Path(__file__).with_name("migrations")


def migrate(database: Database) -> str:
    """Apply every missing revision in one transaction, and return the newest one's name."""
    with database.write(lock="migrate") as connection:
        if not _is_current(connection):
            upgrade(connection, "head")
        return str(revision_of(connection))


def upgrade(connection: sa.Connection, revision: str) -> None:
    """Apply the missing revisions up to this one, in the connection's transaction."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
    command.upgrade(config, revision)


def require_current(database: Database) -> None:
    with database.read() as connection:
        if not _is_current(connection):
            raise Unavailable("the database's schema is behind this release; run `reconiq migrate`")


def revision_of(connection: sa.Connection) -> str | None:
    """The database's revision, or None if it is empty. Raises if this release does not know the revision."""
    found = MigrationContext.configure(connection).get_current_revision()
    if found is not None and found not in _revisions():
        raise Misconfigured(f"the database has schema {found}, which needs a newer release of reconiq")
    return found


def _is_current(connection: sa.Connection) -> bool:
    return revision_of(connection) == _revisions()[0]


@cache
def _revisions() -> list[str]:
    """The names of this release's revisions, the newest first."""
    return [script.revision for script in ScriptDirectory(_SCRIPTS).walk_revisions()]
