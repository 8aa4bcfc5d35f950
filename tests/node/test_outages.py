"""Each outage is made beside a real node, which must show it, lose nothing, and recover by itself."""

import html
import os
import re
import sqlite3
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest

from reconiq.database.engine import Database
from reconiq.database.schema import now
from reconiq.families import FAMILIES
from reconiq.fleet.query import Query
from reconiq.fleet.store import ResultStore
from reconiq.pacs.tables import series
from tests.node.nodes import Node
from tests.pacs.sending import images, send
from tests.servers import eventually

TRY_LATER = 0xA700


def banner(node, path="/queue"):
    page = node._http.get(path, headers={"accept": "text/html"}).text
    found = re.search(r'class="notice stalls".*?</div>', page, re.DOTALL)
    return html.unescape(found[0]) if found else ""


def shows_and_clears(node, outage, cause):
    with outage:
        eventually(lambda: node.get("/readyz").status_code == 503, explain=node.log.read_text)
        assert "reconiq_database_up 0.0" in node.get("/metrics").text
        assert node.get("/healthz").is_success
        assert send(node.dicom_port, images(2)) == [TRY_LATER] * 2
        assert cause in banner(node)
        eventually(lambda: cause in node.log.read_text())
    eventually(node.is_ready, explain=node.log.read_text)
    assert node.metric("reconiq_database_up") == 1 and banner(node) == ""
    assert send(node.dicom_port, images(2)) == [0, 0]


@pytest.fixture(scope="module")
def on_sqlite(tmp_path_factory):
    with Node(tmp_path_factory.mktemp("outages"), "gateway", "web") as node:
        node.file = node.data_dir / "reconiq.db"
        yield node


def test_a_locked_file_answers_even_the_first_sender(on_sqlite):
    @contextmanager
    def locked():
        with closing(sqlite3.connect(on_sqlite.file, isolation_level=None, timeout=60)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert send(on_sqlite.dicom_port, images(1)) == [TRY_LATER]
            yield

    shows_and_clears(on_sqlite, locked(), "database is locked")


def test_damage_to_a_page_that_no_query_reads(on_sqlite):
    with closing(sqlite3.connect(on_sqlite.file, timeout=60)) as other:
        eventually(lambda: other.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0)
        (page,) = other.execute("SELECT rootpage FROM sqlite_master WHERE name = 'shared_secrets'").fetchone()
        (size,) = other.execute("PRAGMA page_size").fetchone()

    @contextmanager
    def damaged():
        with on_sqlite.file.open("r+b", buffering=0) as file:
            sound = os.pread(file.fileno(), size, (page - 1) * size)
            os.pwrite(file.fileno(), b"\xff" * size, (page - 1) * size)
            yield
            os.pwrite(file.fileno(), sound, (page - 1) * size)

    shows_and_clears(on_sqlite, damaged(), "corrupt")


def test_a_file_that_is_moved_away(on_sqlite):
    @contextmanager
    def moved():
        elsewhere = on_sqlite.file.rename(on_sqlite.file.with_name("elsewhere"))
        yield
        elsewhere.replace(on_sqlite.file)

    shows_and_clears(on_sqlite, moved(), "deleted or replaced")


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_read_only_postgresql(database, postgresql_server, tmp_path):
    @contextmanager
    def read_only():
        with database.engine.execution_options(isolation_level="AUTOCOMMIT").connect() as admin:
            admin.exec_driver_sql("ALTER SYSTEM SET default_transaction_read_only = on")
            admin.exec_driver_sql("SELECT pg_reload_conf()")
            try:
                # The first refusal may come before any trial write has failed, and must be A700 too.
                assert eventually(lambda: send(node.dicom_port, images(1))[0]) == TRY_LATER
                yield
            finally:
                admin.exec_driver_sql("ALTER SYSTEM RESET default_transaction_read_only")
                admin.exec_driver_sql("SELECT pg_reload_conf()")

    with Node(tmp_path, "gateway", "web", settings={"database.url": postgresql_server.url}) as node:
        shows_and_clears(node, read_only(), "read-only")


def test_a_refused_token_ages_the_backlog_and_not_the_log(tmp_path):
    (tokens := tmp_path / "tokens").write_text("the-token-of-last-year-0123456789\n")
    scoring = Node(tmp_path, *FAMILIES, name="scoring", settings={"grpc.tokens_file": tokens})
    (token := tmp_path / "token").write_text("the-token-of-this-year-0123456789\n")
    settings = {"scoring.address": scoring.grpc_address, "scoring.token_file": token}
    with scoring, Node(tmp_path, "gateway", "worker", "web", settings=settings) as node:
        assert send(node.dicom_port, images(2) + images(2, seed=1)) == [0] * 4
        eventually(lambda: node.metric("reconiq_series_jobs_total", outcome="postponed") >= 4)
        # By then each series has been put off for 3 s, and tried again.
        assert node.metric("reconiq_backlog_oldest_seconds") > 3
        assert node.metric("reconiq_backlog_series") == 2
        assert node.log.read_text().count('"outage"') == 1 and "postponed" not in node.log.read_text()

        with closing(Database(node.data_dir / "reconiq.db")) as database:
            with database.write() as connection:
                connection.execute(series.update().values(complete_at=now() - timedelta(minutes=3)))
            assert "2 series waiting" in eventually(lambda: banner(node, "/"))
            eventually(lambda: "token" in banner(node, "/"))

            scoring.kill()
            tokens.write_text(token.read_text())
            scoring.start()
            eventually(lambda: node.metric("reconiq_backlog_series") == 0, explain=node.log.read_text)
            assert [each.report.slices for each in ResultStore(database).find(Query())] == [2, 2]
        assert node.metric("reconiq_backlog_oldest_seconds") == 0 and banner(node, "/") == ""
