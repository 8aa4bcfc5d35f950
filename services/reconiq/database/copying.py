"""Copying a whole database to and from an SQLite file, which is how a backup holds either kind.

The tables are those that the migrations make at the database's own revision. So a copy can be taken before
an upgrade, and other programs' tables on the same server are left alone.
"""

from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from reconiq.database.engine import Database
from reconiq.database.migrate import revision_of, upgrade
from reconiq.errors import NotFound

_ROWS_AT_ONCE = 200  # A result's picture and evidence take about 80 kB.
_VERSION_TABLE = "alembic_version"


def snapshot(database: Database, file: Path) -> None:
    """Write the database as it is at one moment to a new SQLite file, without holding up its writers."""
    with database.read() as source:
        if not database.is_sqlite:
            source.execution_options(isolation_level="REPEATABLE READ")
        if (revision := revision_of(source)) is None:
            raise NotFound("the database is empty, so there is nothing to back up")
        if database.is_sqlite:
            source.exec_driver_sql("VACUUM INTO ?", (str(file),))
            return
        with closing(Database(file)) as copy, copy.write() as target:
            upgrade(target, revision)
            target.exec_driver_sql("PRAGMA defer_foreign_keys=ON")  # Rows may refer to later ones.
            for table in _reflect(target, _table_names(target)):
                _copy_rows(table, source, target)


def load(file: Path, server: Database, replaced: Path | None) -> None:
    """Make a PostgreSQL database a copy of a snapshot, in one transaction.

    `replaced` is a snapshot of what the server holds now, whose tables are dropped, or None if it is empty.
    """
    with closing(Database(file)) as copy, copy.read() as source, server.write(lock="migrate") as target:
        if replaced:
            with closing(Database(replaced)) as earlier, earlier.read() as connection:
                names = [_VERSION_TABLE, *_table_names(connection)]
            quoted = map(target.dialect.identifier_preparer.quote, names)
            target.exec_driver_sql(f"DROP TABLE {', '.join(quoted)}")
        upgrade(target, str(revision_of(source)))
        tables = _reflect(target, _table_names(source))
        # Rows may refer to later ones, so the foreign keys are checked once all of them are in.
        keys = [key for table in tables for key in table.foreign_key_constraints]
        for key in keys:
            target.execute(sa.schema.DropConstraint(key))
        for table in tables:
            _copy_rows(table, source, target)
        for key in keys:
            target.execute(sa.schema.AddConstraint(key))


def _table_names(sqlite: sa.Connection) -> list[str]:
    return [name for name in sa.inspect(sqlite).get_table_names() if name != _VERSION_TABLE]


def _reflect(connection: sa.Connection, names: list[str]) -> list[sa.Table]:
    (found := sa.MetaData()).reflect(connection, only=names)
    return [found.tables[name] for name in names]


def _copy_rows(table: sa.Table, source: sa.Connection, target: sa.Connection) -> None:
    """Replace the rows of the target's `table` by the source's. JSON travels as text, so that it stays as it is."""
    columns: list[sa.ColumnClause[Any]] = [
        sa.column(each.name, None if isinstance(each.type, sa.JSON) else each.type.as_generic())
        for each in table.c
    ]
    plain = sa.table(table.name, *columns)
    read = [
        sa.cast(each, sa.Text) if isinstance(table.c[each.name].type, sa.JSON) else each for each in columns
    ]
    target.execute(plain.delete())  # A migration may have put rows in.
    rows = source.execute(sa.select(*read), execution_options={"yield_per": _ROWS_AT_ONCE})
    for some in rows.partitions(_ROWS_AT_ONCE):
        target.execute(plain.insert(), [dict(zip(table.c.keys(), row, strict=True)) for row in some])
    if "id" in table.c:
        _copy_last_id(table, source, target)


def _copy_last_id(table: sa.Table, source: sa.Connection, target: sa.Connection) -> None:
    """Carry over the table's counter, so that a new row takes no id that was ever given, even to a deleted one."""
    sequence = sa.func.pg_get_serial_sequence(table.name, "id")
    counters = sa.table("sqlite_sequence", sa.column("name"), sa.column("seq"))
    its = counters.c.name == table.name
    if target.dialect.name == "sqlite":
        if last := source.scalar(sa.select(sa.func.pg_sequence_last_value(sequence))):
            target.execute(counters.delete().where(its))
            target.execute(counters.insert().values(name=table.name, seq=last))
    elif target.scalar(sa.select(sequence)):
        counted = source.scalar(sa.select(counters.c.seq).where(its)) or 0
        if last := max(counted, target.scalar(sa.select(sa.func.max(table.c.id))) or 0):
            target.execute(sa.select(sa.func.setval(sequence, last)))
