import re
from dataclasses import replace
from itertools import product

import pytest
from playwright.sync_api import expect

from reconiq.fleet.exams import ExamSeries
from reconiq.pacs.backlog import Backlog
from reconiq.report import Measure
from tests.fleet.drift.exams import SHARPER, series
from tests.web.people import quarantine

MARKUP = '</script><img id="planted" src=x><b>CT</b> {{7*7}}'


def drawn(page):
    expect(page.locator(".control-chart .cartesianlayer")).to_have_count(5)
    return page.locator(".control-chart").first


def test_a_drift_is_followed_from_the_fleet_page_to_a_new_baseline(page, client, fleet):
    fleet.scan(range(30))
    fleet.scan(range(30, 40), SHARPER)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(str(client.base_url))
    page.get_by_role("link", name="See the chart").click()
    dots = drawn(page).evaluate("chart => chart.data.find((trace) => trace.customdata).y")
    assert dots == fleet.history(fleet.charts()[0]).traces["dprime"].adjusted

    page.get_by_label("Your name").first.fill("Zoë")
    page.get_by_label("Note").fill("new kernel, as agreed")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator(".finding")).to_contain_text(re.compile("by Zoë on .*: new kernel, as agreed"))

    page.get_by_role("button", name="Reset baseline").click()
    expect(page.locator(".finding")).to_have_count(0)
    assert (fleet.alerts(), fleet.charts()[0].state) == ([], "learning")

    dot = drawn(page).locator(".trace .point").first
    dot.hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text("1 Mar 2026, 08:00")
    dot.click(force=True)
    page.wait_for_url("**/results/1")


def test_markup_in_tags_stays_text_on_every_page(page, client, fleet, monkeypatch):
    monkeypatch.setattr("reconiq.fleet.words.pieces", lambda text: [])  # as if every word were admitted
    tags = dict.fromkeys(["station", "protocol", "manufacturer", "description", "institution"], MARKUP)
    fleet.scan(range(30), **tags)
    fleet.scan(range(30, 40), dose=0.5, software=MARKUP, **tags)
    for path in (
        "/",
        "/alerts",
        "/compare",
        "/results",
        "/results/1",
        "/exams",
        f"/exams/{fleet.store.get(40).study_uid}",
        "/names",
        "/names/scanners/1",
        "/scanners/1",
    ):
        page.goto(str(client.base_url.join(path)))
        assert MARKUP in page.locator("main").inner_text(), path
        assert page.locator("#planted, main b").count() == 0, path
    drawn(page).locator(".xy2 .point").hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text(f"became {MARKUP}")


def test_logging_in_then_renaming_merging_and_retrying(page, serve, fleet, tmp_path):
    fleet.scan(range(2), station="CT01")
    fleet.scan(range(2, 5), station="CT01-NEW")
    series_uid = fleet.store.get(1).series_uid
    quarantine(fleet, series_uid)
    (tmp_path / "tokens").write_text("correct-horse-battery")
    page.on("dialog", lambda dialog: dialog.accept())

    page.goto(str(serve(tokens_file=tmp_path / "tokens").base_url.join("/names/scanners/2")))
    page.get_by_label("Access token").fill("correct-horse-battery")
    page.keyboard.press("Enter")
    page.get_by_label("Into").select_option("1")
    page.get_by_role("button", name="Merge").click()
    page.wait_for_url("**/names")
    page.get_by_role("link", name="Edit").first.click()
    page.get_by_label("New name").fill("Emergency CT")
    page.get_by_role("button", name="Rename").click()
    page.wait_for_url("**/names")
    assert [(each.name, each.result_count) for each in fleet.store.scanners.all()] == [("Emergency CT", 5)]

    page.goto(page.url.replace("/names", "/results/1"))
    expect(page.get_by_text("The worker died")).to_be_visible()
    page.get_by_role("link", name="quarantine").click()
    expect(page.locator("tbody")).to_contain_text("The worker died")
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_text("Nothing is in quarantine")).to_be_visible()
    assert Backlog(fleet.database).entry(series_uid).state == "waiting"
    page.get_by_role("link", name="History").click()
    expect(page.locator("tbody tr").first).to_contain_text(f"Retried the quarantined series {series_uid}")

    page.get_by_role("button", name="Log out").click()
    page.wait_for_url("**/login")
    page.goto(page.url.replace("/login", "/results"))
    expect(page.get_by_label("Access token")).to_be_visible()


def test_back_returns_to_a_look_up_and_a_double_click_sends_once(page, client, fleet):
    fleet.store.save(replace(series(0), accession_number="A1"))
    page.goto(str(client.base_url.join("/results")))
    page.get_by_label("Accession number").fill("A1")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Chest").click()
    page.wait_for_url("**/results/1")
    assert page.go_back().status == 200
    expect(page.get_by_role("heading", name="Worst slices")).to_be_visible()

    quarantine(fleet, "1.2.3")
    page.goto(str(client.base_url.join("/queue")))
    refused = page.get_by_role("button", name="Retry").evaluate("""button => {
        const refused = [];
        addEventListener("submit", (event) => refused.push(event.defaultPrevented));
        button.click(), button.click();
        return refused;
    }""")
    assert refused == [False, True]
    expect(page.get_by_text("Nothing is in quarantine")).to_be_visible()


@pytest.mark.parametrize(("media", "width"), [("screen", 360), ("print", 703)])  # 703 is A4 less its margins
def test_nothing_is_cut_off_on_a_phone_or_on_paper(page, client, fleet, media, width):
    for station in ("CT 1", "CT 2"):
        fleet.scan(range(26), station=station)
    fleet.store.protocols.rename(1, "Thorax_Abdomen_Pelvis_" * 5)
    quarantine(fleet, ExamSeries(study_uid := series(25).study_uid, "1.2.3").key)
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    for path in (
        "/",
        "/compare",
        "/names",
        "/results",
        "/results/26",
        "/exams",
        f"/exams/{study_uid}",
        "/queue",
    ):
        page.goto(str(client.base_url.join(path)))
        cut_off = page.locator("main :is(td, a, h1, p, select, .tile)").evaluate_all("""all => all
            .filter((each) => {
                const spill = each.scrollWidth - each.clientWidth;  // text that runs out of its own box
                return each.getBoundingClientRect().right + spill > innerWidth + 1;
            })
            .map((each) => each.textContent)""")
        assert cut_off == [], path


def test_tables_with_every_measure_fit_a_laptop(page, client, fleet):
    for station, exam in product(("CT Emergency", "CT Outpatients"), range(9)):
        made = series(exam, station=station, ctdi_phantom_cm=32)
        made.stacks[0].report.measures.update(
            threshold_hu=Measure(10.3, 10.1, 10.5), lung_threshold_hu=Measure(29, 28, 30)
        )
        fleet.store.save(made)
    page.set_viewport_size({"width": 1280, "height": 800})
    for path in ("/", "/compare", "/results"):
        page.goto(str(client.base_url.join(path)))
        assert page.locator(".scroll").first.evaluate("box => box.scrollWidth <= box.clientWidth"), path
