"""Putting a backup in the place of a stopped node's database, accession key and models.

The backup is unpacked and checked before anything is changed, and whatever it replaces is kept.
"""

import fcntl
import json
import os
import shutil
import tempfile
import zipfile
import zlib
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from reconiq.database.copying import load, snapshot
from reconiq.database.engine import Database
from reconiq.database.schema import now
from reconiq.errors import InvalidInput, Misconfigured, NotFound, Unavailable
from reconiq.node.backup import (
    FORMAT,
    MANIFEST,
    MODELS,
    Contents,
    examine,
    is_backup,
    model_entries,
    model_files,
)
from reconiq.node.settings import Settings
from reconiq.node.stores import DATABASE_FILE, KEY_FILE, open_database
from reconiq.pacs.spool import sync

_SQLITE_MAGIC = b"SQLite format 3\0"
# SQLite replays a log that it finds beside a database, even one that was written for another. The logs come
# first here, so that they have gone before the file does.
_SQLITE_FILES = [DATABASE_FILE + suffix for suffix in ("-wal", "-shm", "-journal", "")]
_IN_USE = "the database is in use; stop the node, or every gateway, worker and web role, and try again"
_OTHER_SESSIONS = sa.text(
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND usename = current_user "
    "AND backend_type = 'client backend' AND pid <> pg_backend_pid()"
)


@dataclass(frozen=True)
class Restored:
    contents: Contents
    replaced: Path | None  # the folder that holds what was there before
    unused_key: Path | None  # the restored key, if the node will not read it until a setting names it


def restore(settings: Settings, file: Path) -> Restored:
    """Restore a backup, or a bare copy of an SQLite database, which leaves the key and the models as they are."""
    if not file.is_file():
        raise NotFound("there is no such backup file")
    folder = settings.data_dir
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (
        closing(open_database(settings)) as database,
        tempfile.TemporaryDirectory(prefix=".restoring-", dir=folder) as name,
    ):
        new, aside = Path(name, "new"), folder / f"replaced-{now():%Y%m%dT%H%M%S.%f}"
        whole = _unpack(file, new)
        contents = Contents(*examine(new / DATABASE_FILE), (new / KEY_FILE).exists(), len(model_files(new)))
        old_models = model_entries(folder) if whole else []
        if (old_models or contents.model_files) and _is_read_only(folder / MODELS):
            raise Misconfigured("the models folder is read-only here; restore where it can be written")
        _require_same_key(settings, new / KEY_FILE)
        _require_unused(database)
        _hand_over(new, folder)

        aside.mkdir(mode=0o700)
        try:
            _replace_database(database, new, folder, aside)
            if contents.has_key:
                _move([folder / KEY_FILE], aside)
                _move([new / KEY_FILE], folder)
            _move(old_models, aside / MODELS)
            if (new / MODELS).exists() and not (folder / MODELS).exists():
                _move([new / MODELS], folder)
            _move(model_entries(new), folder / MODELS)
            sync(folder)
        finally:
            with suppress(OSError):  # It stays unless it is empty.
                aside.rmdir()
    unused = contents.has_key and not (database.is_sqlite or settings.database.accession_key)
    return Restored(contents, aside if aside.exists() else None, folder / KEY_FILE if unused else None)


def _unpack(file: Path, new: Path) -> bool:
    """Put the backup's files in `new`, and return whether it is a whole backup rather than a bare database."""
    new.mkdir()
    with file.open("rb") as opened:
        bare = opened.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC
    if bare:
        shutil.copyfile(file, new / DATABASE_FILE)
        with suppress(FileNotFoundError):  # A copy of a killed node's folder has its last commits in the log.
            shutil.copyfile(f"{file}-wal", new / f"{DATABASE_FILE}-wal")
        return False
    if not is_backup(file):
        raise InvalidInput("that file is not a backup of reconiq, or it is cut short")
    try:
        with zipfile.ZipFile(file) as archive:
            if json.loads(archive.read(MANIFEST))["format"] != FORMAT:
                raise InvalidInput("that backup needs a newer release of reconiq")
            archive.getinfo(DATABASE_FILE)
            archive.extractall(new)  # This checks each file's CRC, and writes nothing outside the folder.
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, TypeError) as error:
        raise InvalidInput("that backup is damaged; use an earlier one") from error
    return True


def _require_same_key(settings: Settings, key_file: Path) -> None:
    given = settings.database.accession_key
    if given and key_file.exists() and key_file.read_bytes() != given.get_secret_value().encode():
        raise Misconfigured(
            "database.accession_key is not the backup's key, so no old exam could be found by its accession "
            f"number; set it to the text of {KEY_FILE} in the backup, which is a zip"
        )


def _require_unused(database: Database) -> None:
    if database.file is None:
        with database.read() as connection:
            if connection.scalar(_OTHER_SESSIONS):
                raise Unavailable(_IN_USE)
        return
    # Every open connection holds a POSIX lock on these files, and this test works on a corrupt one too.
    for name in _SQLITE_FILES:
        with suppress(FileNotFoundError), database.file.with_name(name).open("r+b") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise Unavailable(_IN_USE) from None


def _replace_database(database: Database, new: Path, folder: Path, aside: Path) -> None:
    if database.is_sqlite:
        _move([folder / name for name in _SQLITE_FILES], aside)
        _move([new / DATABASE_FILE], folder)
        return
    earlier = aside / DATABASE_FILE
    with suppress(NotFound):
        snapshot(database, earlier)
    load(new / DATABASE_FILE, database, earlier if earlier.exists() else None)


def _hand_over(new: Path, folder: Path) -> None:
    """Sync the unpacked files, and give them to the data folder's owner, who is not root if the node is not."""
    owner = folder.stat()
    for path in new.rglob("*"):
        if path.name in (KEY_FILE, DATABASE_FILE):
            path.chmod(0o600)
        if os.geteuid() == 0:
            os.chown(path, owner.st_uid, owner.st_gid)
        sync(path)


def _is_read_only(folder: Path) -> bool:
    return folder.exists() and not os.access(folder, os.W_OK)


def _move(paths: list[Path], folder: Path) -> None:
    """Move those of the paths that exist. The models folder may be a volume of its own, which `rename` cannot cross."""
    for path in filter(Path.exists, paths):
        folder.mkdir(exist_ok=True)
        shutil.move(path, folder / path.name)
