"""Opening the database, the result store and the spool that the settings name."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from reconiq.database.engine import Database
from reconiq.database.migrate import migrate, require_current
from reconiq.errors import Misconfigured, NotFound
from reconiq.fleet.store import Follower, ResultStore
from reconiq.node.settings import Settings
from reconiq.pacs.spool import FolderSpool, Spool

DATABASE_FILE = "reconiq.db"
KEY_FILE = "accession.key"


@contextmanager
def cluster_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise Misconfigured(
            f"these settings need {error.name}; install reconiq with its `cluster` extra"
        ) from error


def open_database(settings: Settings, *, create: bool = True) -> Database:
    url, password = settings.database.url, settings.database.password
    if url:
        with cluster_extra():
            return Database(url.get_secret_value(), password.get_secret_value() if password else None)
    path = settings.data_dir / DATABASE_FILE
    if not (create or path.exists()):
        raise NotFound("that data folder holds no results; give the --data-dir that `reconiq serve` uses")
    try:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise Misconfigured(f"the data folder cannot be made: {error.strerror}") from error
    return Database(path)


def open_store(settings: Settings, database: Database) -> ResultStore:
    """The store, for writing.

    Raises `Unavailable` until the database answers and has this release's schema.
    """
    from reconiq.fleet.drift.monitor import Monitor
    from reconiq.pacs.reports.owing import owe_reports

    if settings.database.migrate:
        migrate(database)
    require_current(database)
    reports = partial(owe_reports, wanted=bool(settings.reports.destination))
    monitor = Monitor(settings.drift)
    followers: list[Follower] = [monitor.follow, reports]
    if database.is_sqlite and not settings.database.accession_key:
        with database.write():  # The transaction is a lock, so that two processes cannot each make a key.
            _make_key(settings.data_dir / KEY_FILE)
    return ResultStore(
        database,
        accession_key=accession_key(settings),
        followers=followers,
        dose_followers=[monitor.follow_dose],
    )


def read_store(settings: Settings) -> ResultStore:
    database = open_database(settings, create=False)
    require_current(database)
    return ResultStore(database, accession_key=accession_key(settings))


def open_spool(settings: Settings) -> Spool:
    if settings.spool.s3_url is None:
        return FolderSpool(settings.spool_folder, settings.spool.reserve_mib, settings.spool.limit_mib)
    with cluster_extra():
        from reconiq.pacs.spool_s3 import S3Spool
    return S3Spool(settings.spool_folder, settings.spool, settings.ca_file)


def accession_key(settings: Settings) -> bytes | None:
    """The key for hashing accession numbers.

    It is kept out of the database, because whoever had it and a dump could try every number.
    """
    if settings.database.accession_key:
        return settings.database.accession_key.get_secret_value().encode()
    path = settings.data_dir / KEY_FILE
    return path.read_bytes().strip() if settings.database.url is None and path.exists() else None


def _make_key(path: Path) -> None:
    try:
        if not (path.exists() and path.stat().st_size):
            path.touch(mode=0o600)
            path.write_text(secrets.token_hex(32) + "\n")
    except OSError as error:
        raise Misconfigured(f"the data folder cannot be written: {error.strerror}") from error
