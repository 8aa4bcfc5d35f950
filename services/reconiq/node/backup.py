"""Writing a backup: one zip with the database, the accession key and the promoted models.

reconiq-backup.json   {"format": 1, "made_at": ...}
reconiq.db            an SQLite file, whichever kind of database the node has
accession.key         absent if the node has no key
models/...
"""

import json
import tempfile
import zipfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from reconiq.database.copying import snapshot
from reconiq.database.engine import Database
from reconiq.database.migrate import revision_of
from reconiq.database.schema import now
from reconiq.database.sqlite_file import is_sound
from reconiq.errors import InvalidInput, NotFound
from reconiq.node.settings import Settings
from reconiq.node.stores import DATABASE_FILE, KEY_FILE, accession_key, open_database
from reconiq.pacs.spool import sync

FORMAT = 1
MANIFEST, MODELS = "reconiq-backup.json", "models"


@dataclass(frozen=True)
class Contents:
    revision: str
    results: int
    has_key: bool
    model_files: int

    def __str__(self) -> str:
        key = "the accession key" if self.has_key else "no accession key"
        results = f"{self.results:,} result{'s' * (self.results != 1)}"
        models = "the promoted models" if self.model_files else "no promoted models"
        return f"{results} (schema {self.revision}), {key} and {models}"


def back_up(settings: Settings, file: Path) -> Contents:
    """Write a backup while the node runs. An earlier backup at `file` is replaced only by a whole, checked one."""
    if not file.parent.is_dir():
        raise NotFound("the folder for the backup does not exist")
    if file.exists() and not (file.is_file() and (file.stat().st_size == 0 or is_backup(file))):
        raise InvalidInput("something other than a backup has that name; choose another")
    key = accession_key(settings)
    with tempfile.TemporaryDirectory(prefix=".reconiq-backup-", dir=file.parent) as name:
        copy, draft = Path(name, DATABASE_FILE), Path(name, "backup.zip")
        with closing(open_database(settings, create=False)) as database:
            snapshot(database, copy)
        revision, results = examine(copy)
        draft.touch(mode=0o600)
        with zipfile.ZipFile(
            draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as out:
            out.writestr(MANIFEST, json.dumps({"format": FORMAT, "made_at": now().isoformat()}))
            out.write(copy, DATABASE_FILE)
            if key:
                out.writestr(KEY_FILE, key)
            for path in (models := model_files(settings.data_dir)):
                out.write(path, path.relative_to(settings.data_dir))
        sync(draft)
        draft.replace(file)
    sync(file.parent)
    return Contents(revision, results, key is not None, len(models))


def is_backup(file: Path) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return MANIFEST in archive.namelist()
    except zipfile.BadZipFile:
        return False


def examine(copy: Path) -> tuple[str, int]:
    """The revision of a snapshot and its number of results. Raises unless it is sound and this release knows it."""
    if not is_sound(copy):
        raise InvalidInput("the copy of the database is corrupt; use an earlier backup")
    with closing(Database(copy)) as database, database.read() as connection:
        if (revision := revision_of(connection)) is None:
            raise InvalidInput("that is not a database of reconiq")
        return revision, connection.exec_driver_sql("SELECT count(*) FROM results").scalar_one()


def model_entries(data_dir: Path) -> list[Path]:
    """What the models folder holds, apart from unfinished promotions and a volume's own `lost+found`."""
    return sorted(path for path in (data_dir / MODELS).glob("[!.]*") if path.name != "lost+found")


def model_files(data_dir: Path) -> list[Path]:
    """Every file under `model_entries`. Links are followed, and a folder that cannot be read raises."""

    def below(path: Path) -> list[Path]:
        if not path.is_dir():
            return [path]
        return [file for each in sorted(path.iterdir()) if each.name[0] != "." for file in below(each)]

    return [file for entry in model_entries(data_dir) for file in below(entry)]
