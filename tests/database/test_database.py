import importlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

import reconiq
from reconiq.database.engine import Database
from reconiq.database.migrate import migrate, require_current
from reconiq.database.schema import UtcTime, metadata
from reconiq.database.secrets import secret
from reconiq.errors import Misconfigured, Unavailable
from reconiq.pacs.tables import dropped
from tests.programs import free_port


def test_the_migrations_make_the_tables_that_the_code_declares(database):
    package = Path(reconiq.__file__).parent
    for path in package.rglob("*.py"):
        if "sa.Table(" in path.read_text():
            importlib.import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_replicas_may_all_migrate_at_once(tmp_path):
    replicas = [Database(tmp_path / "new.db") for _ in range(4)]
    with pytest.raises(Unavailable, match="reconiq migrate"):
        require_current(replicas[0])
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(migrate, replicas))) == 1
    require_current(replicas[0])


def test_a_newer_schema_is_left_alone(database):
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Misconfigured, match="newer release"):
        migrate(database)


def test_writers_that_share_a_lock_lose_no_update(database):
    with database.write() as connection:
        connection.execute(dropped.insert().values(kind="", objects=0))

    def add_ten(_):
        own = Database(
            database.engine.url.render_as_string()
            if not database.is_sqlite
            else Path(database.engine.url.database)
        )
        for _ in range(10):
            with own.write(lock="counter") as connection:
                count = connection.scalar(sa.select(dropped.c.objects))
                connection.execute(dropped.update().values(objects=count + 1))
        own.close()
        return secret(database, "cookies")

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(add_ten, range(4)))) == 1
    with database.read() as connection:
        assert connection.scalar(sa.select(dropped.c.objects)) == 40


def test_a_failed_transaction_leaves_nothing(database):
    with pytest.raises(KeyError), database.write() as connection:
        connection.execute(dropped.insert().values(kind="", objects=0))
        raise KeyError
    with database.read() as connection:
        assert connection.execute(sa.select(dropped)).all() == []


def test_an_instant_comes_back_the_same_from_any_zone(database):
    instant = datetime(2026, 3, 29, 2, 30, tzinfo=timezone(timedelta(hours=5, minutes=45)))
    with database.read() as connection:
        assert connection.scalar(sa.select(sa.literal(instant, UtcTime))) == instant


def test_an_outage_is_unavailable_and_names_no_password():
    with pytest.raises(Unavailable) as caught:
        require_current(Database(f"postgresql://reconiq:hunter2@127.0.0.1:{free_port()}/reconiq"))
    assert "hunter2" not in str(caught.value)


def test_a_file_that_is_not_a_database_is_named_as_the_cause(tmp_path):
    (tmp_path / "reconiq.db").write_bytes(b"not a database" * 100)
    with pytest.raises(Unavailable, match="not a database"):
        migrate(Database(tmp_path / "reconiq.db"))


@pytest.mark.parametrize(
    "url", ["mysql://user:hunter2@host/name", "hunter2", "postgresql://a:hunter2@host:x/b"]
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(Misconfigured, match="postgresql://") as caught:
        Database(url)
    assert "hunter2" not in str(caught.value)


def test_an_old_sqlite_is_refused_before_anything_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(Misconfigured, match=r"SQLite 3\.34\.1.*needs 3\.35"):
        migrate(Database(tmp_path / "reconiq.db"))
    assert list(tmp_path.iterdir()) == []


def test_a_writer_gives_up_on_a_lock_when_its_patience_ends(database):
    def add():
        with database.write(patience_s=0.05) as connection:
            connection.execute(dropped.insert().values(kind="", objects=0))

    with ThreadPoolExecutor() as pool, database.write() as holder:
        holder.execute(dropped.insert().values(kind="", objects=1))
        with pytest.raises(Unavailable, match="lock"):
            pool.submit(add).result(60)
