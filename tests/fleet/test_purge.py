"""Text that an earlier release stored: how it is shown, that its charts carry on, and purging it."""

import json
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest
import sqlalchemy as sa

from reconiq.database.engine import Database
from reconiq.database.migrate import migrate, upgrade
from reconiq.database.migrations.versions import r0013_words
from reconiq.database.schema import metadata, now
from reconiq.errors import Misconfigured
from reconiq.fleet import decisions, pictures, words
from reconiq.fleet.drift.alerts import acknowledge
from reconiq.fleet.export import csv_chunks
from reconiq.fleet.purge import purge
from reconiq.fleet.query import Query
from reconiq.fleet.store import ResultStore
from tests.fleet.drift.exams import SOFT, Fleet, series
from tests.programs import reconiq

BEFORE, AFTER = (replace(SOFT, description=f"Chest {name}") for name in ("JSmyth 44-71-902", "Walesa"))


@pytest.fixture
def fleet(database, tmp_path, monkeypatch):
    """Its text was stored as it was typed, under the schema before the table of words, and then migrated."""
    migrate(source := Database(tmp_path / "earlier.db"))
    with monkeypatch.context() as earlier:
        earlier.setattr(words, "pieces", lambda text: [])
        old = Fleet(source)
        old.scan(range(24), BEFORE, protocol="Chest Nordvik")
        old.scan(range(24, 38), AFTER, protocol="Chest Nordvik", dose=0.4)
        old.scan([0], protocol="Head Sundby")
        old.store.protocols.rename(2, "Ward Solberg")
        acknowledge(source, old.alerts()[0].id)
        assert "JSmyth" in old.alerts()[0].message
    with source.write() as connection:  # That schema had no trace of dose, which a later migration adds.
        connection.execute(sa.text("DELETE FROM chart_values WHERE measure = 'dose'"))
    with database.write() as connection, source.read() as reading:
        (present := sa.MetaData()).reflect(connection)
        present.drop_all(connection)
        upgrade(connection, r0013_words.down_revision)
        (then := sa.MetaData()).reflect(connection)
        for table in then.sorted_tables:
            if table.name != "alembic_version" and (rows := reading.execute(table.select()).mappings().all()):
                connection.execute(table.insert(), rows)
                if not database.is_sqlite and "id" in table.c:
                    connection.execute(
                        sa.select(sa.func.setval(sa.func.pg_get_serial_sequence(table.name, "id"), 100))
                    )
    source.close()
    migrate(database)
    return Fleet(database)


def shown(fleet):
    charts = fleet.charts()
    things = [charts, fleet.alerts(), [fleet.history(chart) for chart in charts], fleet.store.protocols.all()]
    with fleet.database.read() as connection:
        things.append(decisions.history(connection, 1))
    return (repr(things) + "".join(csv_chunks(fleet.store.find(Query())))).lower()


def on_disk(database):
    """The bytes of the database's own files."""
    if database.is_sqlite:
        return b"".join(path.read_bytes() for path in database.file.parent.glob("reconiq.db*")).lower()
    files = "SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class"
    files += " WHERE relnamespace = 'public'::regnamespace"
    with database.read() as connection:
        connection.exec_driver_sql("CHECKPOINT")
        return b"".join(connection.scalars(sa.text(files))).lower()


def test_old_text_is_hidden_and_then_purged_and_its_chart_carries_on(fleet):
    hidden = ["jsmyth", "44-71-902", "walesa", "nordvik"]
    assert [word for word in hidden if word in shown(fleet)] == [] and "ward solberg" in shown(fleet)
    assert all(word.encode() in on_disk(fleet.database) for word in hidden)
    fleet.scan([38], AFTER, protocol="Chest Nordvik", dose=0.4)
    assert purge(fleet.store, has_key=False) == 5
    assert [word for word in hidden if word.encode() in on_disk(fleet.database)] == []
    for exam in (39, 40, 41):
        scored = series(exam, AFTER, protocol="Chest Nordvik", dose=0.4)
        fleet.store.save(replace(scored, marks=frozenset({str(exam)})))
    fleet.scan([1], protocol="Head Sundby")
    assert [(chart.protocol, chart.exams) for chart in fleet.charts()] == [
        ("Chest Nordvik", 42),
        ("Ward Solberg", 2),
    ]
    [alert] = fleet.alerts()
    assert alert.status == "acknowledged" and "became Chest Walesa on" in alert.message
    assert "jsmyth" not in shown(fleet)


def test_the_command_purges_a_data_folder_and_needs_the_nodes_key(tmp_path):
    with closing(Database(tmp_path / "reconiq.db")) as database:
        migrate(database)
        ResultStore(database, accession_key=b"key").save(replace(series(0), accession_number="A77"))
        with database.write() as connection:
            connection.execute(words.words.insert().values(key="jsmyth", patients=[]))
        with pytest.raises(Misconfigured, match="accession_key"):
            purge(ResultStore(database), has_key=False)
        assert "Purged 1 typed word." in reconiq("purge", "--data-dir", tmp_path, check=True).stdout
        assert b"jsmyth" not in on_disk(database)


def test_old_pictures_expire_and_their_numbers_stay(database, monkeypatch):
    store = ResultStore(database)
    monkeypatch.setattr(pictures, "_BATCH", 2)
    for exam in range(7):
        scored = series(exam)
        [stored] = store.save(replace(scored, stacks=[replace(scored.stacks[0], thumbnail=b"jpeg")]))
        age = timedelta(days=[50, -900, 40, 31, 31, 29, 0][exam])
        with database.write() as connection:
            results = metadata.tables["results"]
            connection.execute(results.update().where(results.c.id == stored).values(scored_at=now() - age))
    before = json.dumps([store.get(each).to_json() for each in range(1, 8)])
    expiry = pictures.PictureExpiry(database, timedelta(days=30))
    while expiry.expire_next():
        pass
    assert [each for each in range(1, 8) if store.thumbnail(each)] == [2, 6, 7]
    assert json.dumps([store.get(each).to_json() for each in range(1, 8)]) == before
