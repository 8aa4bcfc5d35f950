"""Removing from the database's own files the typed words that an earlier release stored."""

import sqlalchemy as sa

from reconiq.database.engine import Database
from reconiq.errors import Misconfigured, Unavailable
from reconiq.fleet.catalog import LOCK
from reconiq.fleet.exam_tables import dose_reports
from reconiq.fleet.store import ResultStore
from reconiq.fleet.tables import results

_ONCE_TYPED = "words, results, protocols, charts, reconstructions, chart_points, alerts, decisions, standings"


def purge(store: ResultStore, *, has_key: bool) -> int:
    """Keep only the keyed hash of each word that is not admitted, and return how many were still spelt out."""
    with store.words.writing(LOCK) as connection:
        hashed = (sa.exists().where(table.c.accession_hash != "") for table in (results, dose_reports))
        if not has_key and connection.scalar(sa.select(sa.or_(*hashed))):
            # Hashed with another key than the node's, the words would be new to it, and protocols would split.
            raise Misconfigured("purging needs the node's own database.accession_key")
        forgotten = store.words.forget_spellings(connection)
    _rebuild(store.database)
    return forgotten


def _rebuild(database: Database) -> None:
    """Write the files afresh, since both databases leave the bytes of an old row where they were."""
    with database.read() as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT")
        if not database.is_sqlite:
            # ANALYZE replaces the planner's statistics, which quote each column's commonest values.
            connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {_ONCE_TYPED}")
            connection.exec_driver_sql("VACUUM FULL pg_statistic")
            return
        connection.exec_driver_sql("VACUUM")
        if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
            raise Unavailable("another process is reading the old pages; stop the node and purge again")
