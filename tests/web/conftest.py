from contextlib import ExitStack

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from reconiq.fleet.drift.monitor import Monitor
from reconiq.fleet.drift.settings import DriftSettings
from reconiq.fleet.store import ResultStore
from reconiq.web.server import WebServer
from reconiq.web.settings import WebSettings
from tests.databases import new_sqlite
from tests.fleet.drift.exams import Fleet
from tests.programs import program
from tests.web.people import LINES

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=60_000)


@pytest.fixture
def fleet(tmp_path):
    database = new_sqlite(tmp_path / "reconiq.db")
    fleet = Fleet(database)
    monitor = Monitor(DriftSettings(live_days=36_500))
    fleet.store = ResultStore(
        database, accession_key=b"key", followers=[monitor.follow], dose_followers=[monitor.follow_dose]
    )
    return fleet


@pytest.fixture
def serve(fleet):
    """Starts a replica on the fleet's database, and gives a client of it."""
    with ExitStack() as stack:

        def start(**settings):
            web = stack.enter_context(WebServer(WebSettings(port=0, **settings), fleet.store))
            return stack.enter_context(httpx.Client(base_url=web.url, timeout=60, verify=False))

        yield start


@pytest.fixture
def people(tmp_path):
    (tmp_path / "people").write_text("\n".join(LINES))
    return tmp_path / "people"


@pytest.fixture
def client(serve):
    return serve()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)


@pytest.fixture
def device():
    """The browser's screen and inputs. A test or module overrides this to be on a phone."""
    return {"viewport": {"width": 1440, "height": 900}}


@pytest.fixture
def page(browser, device):
    """A tab that fails its test on a script error, a breach of the security policy or an outside request."""
    faults = []
    with browser.new_context(reduced_motion="reduce", **device) as context:
        context.set_default_timeout(90_000)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda call: call.url.startswith("http://127.0.0.1:") or faults.append(call.url))
        yield page
    assert faults == []
