"""`reconiq backup` and `reconiq restore`, starting from the data folder of the first release."""

import shutil
import sqlite3
import stat
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
import sqlalchemy as sa

from reconiq.database.engine import Database
from reconiq.database.migrate import migrate
from reconiq.errors import InvalidInput, Misconfigured, NotFound, Unavailable
from reconiq.fleet import outbox
from reconiq.fleet.outbox_tables import owed
from reconiq.node.backup import back_up
from reconiq.node.configuration import load_settings
from reconiq.node.restore import restore
from tests.fleet.drift.exams import Fleet
from tests.node.nodes import Node
from tests.pacs.sending import images, send
from tests.programs import reconiq
from tests.servers import eventually


def at(folder, **database):
    flags = {"data_dir": folder} | {f"database.{name}": value for name, value in database.items()}
    return load_settings(flags=flags, environment={})


def rows(folder):
    """Every table's rows, read without any of reconiq's code."""
    with closing(sqlite3.connect(folder / "reconiq.db")) as connection:
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {
            name: sorted(connection.execute(f'SELECT * FROM "{name}"'), key=repr)
            for (name,) in names
            if name != "sqlite_sequence"
        }


def files(folder):
    paths = [folder / "accession.key", *(folder / "models").rglob("*")]
    return {path.relative_to(folder): path.read_bytes().strip() for path in paths if path.is_file()}


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "releases/0.1.0.zip", tmp_path)
    return tmp_path / "node"


@pytest.fixture
def backup(old, tmp_path):
    back_up(at(old), tmp_path / "backup.zip")
    return tmp_path / "backup.zip"


def test_a_backup_moves_everything_to_a_new_folder_and_upgrades_nothing(old, backup, tmp_path):
    done = restore(at(new := tmp_path / "new"), backup)
    assert rows(new) == rows(old) and files(new) == files(old) and len(files(new)) == 8
    assert (done.contents.revision, done.replaced) == ("0003", None)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (backup, new / "accession.key")} == {0o600}


def test_a_restore_after_a_kill_ignores_the_stale_log_and_finds_the_later_series(old, tmp_path):
    backup, later = tmp_path / "backup.zip", images(2, SeriesInstanceUID="1.2.3")
    with Node(tmp_path, "gateway") as node:
        assert "Backed up" in reconiq("backup", backup, "--data-dir", old).stdout
        then = rows(old), files(old)
        with pytest.raises(Unavailable, match="in use"):
            restore(at(old), backup)
        assert send(node.dicom_port, later) == [0, 0]
    assert (old / "reconiq.db-wal").stat().st_size
    (old / "models/perceptual-ct").mkdir()
    (old / "models/perceptual-ct/history.json").write_text("promoted since")
    (old / "accession.key").write_text("another key")

    assert "What it replaced is in" in reconiq("restore", backup, "--data-dir", old).stdout
    assert (rows(old), files(old)) == then
    (replaced,) = old.glob("replaced-*")
    key = f"1.2.3 in {later[0].StudyInstanceUID}"
    assert key in [row[0] for row in rows(replaced)["series"]] and len(files(replaced)) == 9
    with Node(tmp_path, "worker"):
        eventually(lambda: key in [row[0] for row in rows(old)["series"]])


def test_a_bare_copy_replaces_a_corrupt_file_and_leaves_the_rest(old, tmp_path):
    then, copy = (rows(old), files(old)), shutil.copy(old / "reconiq.db", tmp_path / "copy.db")
    (old / "reconiq.db").write_bytes(b"rubbish" * 1000)
    restore(at(old), copy)
    assert (rows(old), files(old)) == then


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
@pytest.mark.parametrize("upgraded", [False, True])
def test_there_and_back_through_postgresql(database, postgresql_server, old, tmp_path, upgraded):
    if upgraded:
        with closing(Database(old / "reconiq.db")) as sqlite:
            migrate(sqlite)
    with closing(sqlite3.connect(old / "reconiq.db")) as connection, connection:
        connection.execute("DELETE FROM sqlite_sequence WHERE name = 'owed'")
        connection.execute("INSERT INTO sqlite_sequence VALUES ('owed', 500)")
    back_up(at(old), there := tmp_path / "there.zip")
    Fleet(database).scan(range(3))
    with database.write() as connection:
        connection.exec_driver_sql("CREATE TABLE theirs AS SELECT 7 AS seven")

    server = at(tmp_path / "server", url=postgresql_server.url)
    with pytest.raises(Unavailable, match="in use"):
        restore(server, there)
    database.close()
    with pytest.raises(Misconfigured, match="not the backup's key"):
        restore(at(server.data_dir, url=postgresql_server.url, accession_key="x" * 16), there)
    done = eventually(lambda: _once_unused(server, there))
    assert len(rows(done.replaced)["results"]) == 3

    keyed = at(server.data_dir, url=postgresql_server.url, accession_key=done.unused_key.read_text())
    back_up(keyed, back := tmp_path / "back.zip")
    restore(at(new := tmp_path / "new"), back)
    assert rows(new) == rows(old) and files(new) == files(old)

    migrate(database)
    Fleet(database).scan(range(1000, 1003), station="CT 9")  # New rows clash with no restored id.
    with closing(Database(new / "reconiq.db")) as returned:
        for each in (database, returned):
            with each.write() as connection:
                outbox.owe(connection, outbox.Kind.REPORT, 1)
                assert connection.scalar(sa.select(sa.func.max(owed.c.id))) > 500
    with database.read() as connection:
        assert connection.exec_driver_sql("SELECT seven FROM theirs").scalar() == 7


def _once_unused(settings, file):
    """The server takes a moment to notice that a connection has closed."""
    with suppress(Unavailable):
        return restore(settings, file)


def test_a_bad_backup_changes_nothing(old, backup, tmp_path):
    then, whole, bad = (rows(old), files(old)), backup.read_bytes(), tmp_path / "bad"
    database = (old / "reconiq.db").read_bytes()
    with zipfile.ZipFile(newer := tmp_path / "newer.zip", "w") as archive:
        archive.writestr("reconiq-backup.json", '{"format": 2}')
    for content, cause in [
        (b"", "not a backup"),
        (whole[:-100], "cut short"),
        (whole[:5000] + bytes(50) + whole[5050:], "damaged"),
        (newer.read_bytes(), "newer release"),
        (database[:40960] + b"\xff" * 40960 + database[81920:], "corrupt"),
    ]:
        bad.write_bytes(content)
        with pytest.raises(InvalidInput, match=cause):
            restore(at(old), bad)
    assert (rows(old), files(old)) == then and not [*old.glob("replaced-*"), *old.glob(".*")]


def test_a_backup_overwrites_only_a_backup_and_only_with_a_sound_one(old, backup, tmp_path):
    back_up(at(old), backup)
    with pytest.raises(InvalidInput, match="other than a backup"):
        back_up(at(old), old / "reconiq.db")
    with pytest.raises(NotFound, match="holds no results"):
        back_up(at(tmp_path / "mistyped"), backup)
    sound = backup.read_bytes()
    with (old / "reconiq.db").open("r+b") as file:
        file.seek(40960)
        file.write(b"\xff" * 40960)
    with pytest.raises(Unavailable, match="corrupt"):
        back_up(at(old), backup)
    assert backup.read_bytes() == sound
