"""The notice at the top of every page."""

from contextlib import suppress
from datetime import timedelta

from playwright.sync_api import expect

from reconiq.database.schema import now
from reconiq.errors import ReconiqError, Unavailable
from reconiq.fleet import outbox
from reconiq.fleet.drift import silence
from reconiq.fleet.exams import ExamSeries
from reconiq.pacs import arrivals, backlog
from reconiq.web import stalls
from tests.pacs.pipelines import Pipeline
from tests.pacs.sending import images
from tests.web.people import bearing

PAGES = [
    "/",
    "/alerts",
    "/compare",
    "/results",
    "/queue",
    "/names",
    "/rank",
    "/rank/agreement",
    "/scanners/1",
]
HTML = {"accept": "text/html"}


def later(monkeypatch, *modules, **span):
    for module in modules:
        monkeypatch.setattr(module, "now", lambda: now() + timedelta(**span))


def test_a_series_that_no_worker_takes_is_shown_on_every_page(fleet, client, monkeypatch):
    fleet.scan(range(2))
    arrivals.Arrivals(fleet.database, timedelta(hours=1)).image(ExamSeries("1.2", "1.2.3"), "PACS")
    later(monkeypatch, backlog, stalls, minutes=70)  # The quiet time is no part of the wait.
    assert "stalled" not in client.get("/").text
    later(monkeypatch, backlog, stalls, minutes=80)
    for path in [*PAGES, "/no-such-page"]:
        assert "Scoring has stalled" in client.get(path, headers=HTML).text, path


def test_series_that_all_fail_are_shown_until_one_is_scored(fleet, client, tmp_path):
    def fail():
        raise ReconiqError("the model is broken")

    def work_on(series):
        pipeline.receive(series)
        assert pipeline.work()

    pipeline = Pipeline(fleet.database, tmp_path / "spool", attempts=1)
    pipeline.on_score = fail
    for _ in range(5):
        assert "stalled" not in client.get("/").text
        work_on(images(2))
        work_on(images(1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]))
    assert "None of the last 5 series could be scored. The model is broken." in client.get("/").text
    pipeline.on_score = lambda: None
    work_on(images(2))
    assert "stalled" not in client.get("/").text


def test_a_refused_report_is_shown_as_text_until_it_is_sent(fleet, client, page, monkeypatch):
    def refuse(_):
        raise Unavailable("the PACS said <b>no</b>")

    with fleet.database.write() as connection:
        outbox.owe(connection, outbox.Kind.REPORT, 1)
    with suppress(Unavailable):
        outbox.deliver(fleet.database, outbox.Kind.REPORT, refuse)
    assert "stalled" not in client.get("/").text
    later(monkeypatch, outbox, stalls, minutes=3)
    page.goto(f"{client.base_url}/alerts")
    expect(page.locator("main > :first-child")).to_contain_text("Reporting has stalled.")
    expect(page.locator(".stalls")).to_contain_text("The PACS said <b>no</b>.")
    assert outbox.deliver(fleet.database, outbox.Kind.REPORT, lambda _: None)
    page.reload()
    expect(page.locator(".stalls")).to_have_count(0)


def test_a_silent_scanner_is_named_only_to_those_who_may_see_results(fleet, serve, people, monkeypatch):
    fleet.scan(range(12))
    client, signed = serve(tokens_file=people), HTML | bearing("viewer")
    assert "stalled" not in client.get("/queue", headers=signed).text
    later(monkeypatch, silence, days=30)
    assert '<a href="/scanners/1">Open</a>' in client.get("/queue", headers=signed).text
    for path in ("/rank", "/queue", "/missing"):
        assert "stalled" not in client.get(path, headers=HTML | bearing("rater")).text
    for path in ("/static/missing", "/login"):
        assert "stalled" not in client.get(path, headers=HTML).text
