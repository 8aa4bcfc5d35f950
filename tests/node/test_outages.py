"""Each outage is made beside a real node, which must show it, lose nothing, and recover by itself."""

import html
import os
import re
import sqlite3
import sys
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest

from reconiq.database.engine import Database
from reconiq.database.schema import now
from reconiq.families import FAMILIES
from reconiq.fleet.query import Query
from reconiq.fleet.store import ResultStore
from reconiq.pacs.tables import series
from tests.node.alerting import assert_fires_and_clears, scrape
from tests.node.nodes import Node
from tests.pacs.sending import images, send
from tests.pacs.test_listener import IMAGE, converse, item, request
from tests.servers import eventually

TRY_LATER = 0xA700


def banner(node, path="/queue"):
    page = node._http.get(path, headers={"accept": "text/html"}).text
    found = re.search(r'class="notice stalls".*?</div>', page, re.DOTALL)
    return html.unescape(found[0]) if found else ""


def shows_and_clears(node, outage, cause):
    before = scrape(node)
    with outage:
        eventually(lambda: node.get("/readyz").status_code == 503, explain=node.log.read_text)
        assert "reconiq_database_up 0.0" in node.get("/metrics").text
        assert node.get("/healthz").is_success
        assert send(node.dicom_port, images(2)) == [TRY_LATER] * 2
        assert cause in banner(node)
        eventually(lambda: cause in node.log.read_text())
        during = scrape(node)
    eventually(node.is_ready, explain=node.log.read_text)
    assert node.metric("reconiq_database_up") == 1 and banner(node) == ""
    assert send(node.dicom_port, images(2)) == [0, 0]
    assert_fires_and_clears("ReconiqDatabaseUnreachable", before, during, scrape(node))


@pytest.fixture(scope="module")
def on_sqlite(tmp_path_factory):
    with Node(tmp_path_factory.mktemp("outages"), "gateway", "web") as node:
        node.file = node.data_dir / "reconiq.db"
        yield node


@pytest.mark.long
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


def test_a_sender_that_keeps_being_aborted(on_sqlite):
    before = scrape(on_sqlite)
    converse(on_sqlite.dicom_port, request(b"CT7", in_request=item(0x60, b"unknown")) + IMAGE[:-9])
    eventually(lambda: on_sqlite.metric("reconiq_dicom_aborts_total", reason="cut_off"))
    assert re.search(r'"CT7".*"association aborted"', on_sqlite.log.read_text())
    during = scrape(on_sqlite)
    assert send(on_sqlite.dicom_port, images(1)) == [0]
    assert_fires_and_clears("ReconiqAssociationsAborted", before, during, scrape(on_sqlite))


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


@pytest.mark.long
def test_a_refused_token_ages_the_backlog_and_not_the_log(tmp_path):
    (tokens := tmp_path / "tokens").write_text("the-token-of-last-year-0123456789\n")
    scoring = Node(tmp_path, *FAMILIES, name="scoring", settings={"grpc.tokens_file": tokens})
    (token := tmp_path / "token").write_text("the-token-of-this-year-0123456789\n")
    settings = {"scoring.address": scoring.grpc_address, "scoring.token_file": token}
    with scoring, Node(tmp_path, "gateway", "worker", "web", settings=settings) as node:
        before = scrape(node)
        # Every exam has a localizer, which is skipped without the scoring service and must not hide the outage.
        localizer = images(1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
        assert send(node.dicom_port, images(2) + images(2, seed=1) + localizer) == [0] * 5
        eventually(lambda: node.metric("reconiq_series_jobs_total", outcome="stored") == 1)
        eventually(lambda: node.metric("reconiq_series_jobs_total", outcome="postponed") >= 4)
        # By then each series has been put off for 3 s, and tried again.
        assert node.metric("reconiq_backlog_oldest_seconds") > 3
        assert node.metric("reconiq_backlog_series") == 2
        assert node.log.read_text().count('"outage"') == 1 and "postponed" not in node.log.read_text()
        during = scrape(node)

        with closing(Database(node.data_dir / "reconiq.db")) as database:
            with database.write() as connection:
                connection.execute(series.update().values(complete_at=now() - timedelta(minutes=3)))
            assert "2 series waiting" in eventually(lambda: banner(node, "/"))
            eventually(lambda: "token" in banner(node, "/"))

            scoring.kill()
            tokens.write_text(token.read_text())
            scoring.start()
            eventually(lambda: node.metric("reconiq_backlog_series") == 0, explain=node.log.read_text)
            reports = [each.report for each in ResultStore(database).find(Query())]
            assert [each.slices for each in reports if each.status == "scored"] == [2, 2]
        assert node.metric("reconiq_backlog_oldest_seconds") == 0 and banner(node, "/") == ""
        assert_fires_and_clears("ReconiqScoringStalled", before, during, scrape(node))


OLD_SQLITE = "import sqlite3; sqlite3.sqlite_version_info = (3, 34, 1)"
NO_CUDNN = """
from reconiq.runtime import session

class Gpu(session.Session):
    def get_providers(self):
        return ["CUDAExecutionProvider"]

    def run(self, *arguments):
        raise RuntimeError("libcudnn.so.9: cannot open shared object file")

session._cuda_provider = lambda device: "cuda"
load = session._load
session._load = lambda graph, provider: Gpu(graph) if provider == "cuda" else load(graph, provider)
"""


@pytest.mark.parametrize(
    ("stand_in", "role", "cause"),
    [(OLD_SQLITE, "gateway", "needs 3.35"), (NO_CUDNN, "perceptual", "libcudnn")],
    ids=["sqlite", "cudnn"],
)
def test_a_node_that_could_never_work_does_not_start(tmp_path, stand_in, role, cause):
    program = f"{stand_in}\nimport sys; from reconiq.cli.main import main; del sys.argv[0]; main()"
    node = Node(tmp_path, role, settings={"device": "cuda"}, prefix=[sys.executable, "-c", program])
    with node.launch():
        assert node.process.wait(120) == 1
    assert cause in node.log.read_text() and "ready" not in node.log.read_text()
