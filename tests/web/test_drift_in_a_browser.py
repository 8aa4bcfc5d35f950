"""Drift that could pass for a stable chart, and the mistakes that people can make in answering it."""

import re
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from reconiq.database.schema import now
from reconiq.fleet.drift import silence
from reconiq.fleet.drift.alerts import acknowledge
from tests.fleet.drift.exams import LUNG, SOFT, Fleet, when

FALL = 0.75**2  # the dose at which d′ is down by 25%


@pytest.fixture
def visit(page, client):
    """Opens a path, and accepts every question. The questions are kept in `visit.asked`."""

    def go(path):
        page.goto(str(client.base_url.join(path)))
        return page.locator("main")

    go.asked = []
    page.on("dialog", lambda dialog: (go.asked.append(dialog.message), dialog.accept()))
    return go


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).first.click()


def state(visit):
    return visit("/").locator("tbody .pill").first.inner_text()


def with_alert(fleet):
    fleet.scan(range(22))
    fleet.scan(range(22, 30), dose=FALL)


def test_a_fault_is_not_hidden_by_a_clock_that_goes_back_is_corrected_or_is_slow(visit, fleet):
    live, today = Fleet(fleet.database, live_days=7), datetime.now()
    for station, before, after in (("Back", 0, 12), ("Corrected", -20, 0), ("Slow", 8 * 24, 8 * 24)):
        for exam in range(30):
            at = today - timedelta(hours=30 - exam + (after if exam >= 22 else before))
            live.scan([exam], station=station, acquired_at=at.isoformat(), dose=1.7**-2 if exam >= 22 else 1)
    expect(visit("/").locator("tbody tr")).to_contain_text([re.compile(r"Alert\s*Check its clock")] * 3)
    expect(visit("/scanners/1")).to_contain_text("after exams with later dates")


def test_a_mended_scanner_keeps_its_baseline_and_the_same_fault_alerts_again(page, visit, fleet):
    with_alert(fleet)
    visit("/alerts")
    press(page, "It was mended")
    expect(page.locator(".card header .pill").first).to_have_text("Waiting for the next exam")
    expect(visit("/alerts")).to_contain_text("Ended as mended")
    fleet.scan(range(30, 36))
    assert state(visit) == "Stable"
    fleet.scan(range(36, 42), dose=FALL)
    assert state(visit) == "Alert"


def test_a_reset_is_refused_from_a_stale_page_or_for_2072_and_can_be_undone(page, visit, fleet):
    with_alert(fleet)
    onset = fleet.alerts()[0].since
    stale = page.context.new_page()
    stale.on("dialog", lambda dialog: dialog.accept())
    visit("/scanners/1").get_by_label("From").fill("2072-03-02")
    stale.goto(page.url)
    press(page, "Reset baseline")
    expect(page.locator("body")).to_contain_text("cannot start in the future")

    visit("/alerts").get_by_label("Your name").fill("Ann")
    press(page, "It was intended")
    fleet.scan(range(30, 44), dose=FALL)
    press(stale, "Reset baseline")
    expect(stale.locator("body")).to_contain_text("since that page was drawn")
    assert (state(visit), fleet.charts()[0].baseline_from) == ("Stable", onset)
    assert when(21) <= onset <= when(22)  # The onset is an estimate.

    expect(visit("/history").locator("tbody tr")).to_contain_text(
        [re.compile(r"Ann\s*Accepted a change on CT 1")]
    )
    press(page, "Undo")
    assert (state(visit), [alert.id for alert in fleet.alerts()]) == ("Alert", [1])
    expect(visit("/alerts")).to_contain_text(re.compile("Marked as intended.*Reset undone by Ann", re.DOTALL))
    page.set_viewport_size({"width": 390, "height": 800})
    assert visit("/history").locator(".scroll").evaluate("box => box.scrollWidth <= box.clientWidth")


def test_a_merge_names_both_sides_finds_the_step_and_can_be_undone(page, visit, fleet):
    fleet.scan(range(28), serial_number="7")
    fleet.scan(range(28, 78), serial_number="8", dose=0.55)
    before = visit("/").locator("table").inner_text()
    visit("/names/scanners/2").get_by_label("Into").select_option("1")
    page.get_by_label("Your name").last.fill("Bo")
    press(page, "Merge")
    assert visit.asked == ["Merge CT 1 (serial 8, no. 2) into CT 1 (serial 7, no. 1)?"]
    assert (state(visit), [alert.since for alert in fleet.alerts()]) == ("Alert", [when(28)])

    visit("/names/scanners/1")
    press(page, "Separate")
    after = visit("/").locator("table").inner_text()
    assert re.sub(r"just now|\d+ minutes? ago", "", after) == re.sub(r"just now|\d+ minutes? ago", "", before)
    expect(visit("/alerts")).to_contain_text("Withdrawn")
    visit("/names/scanners/2").locator("input[name=name]").fill("CT 2")
    press(page, "Rename")
    expect(visit("/history").locator("tbody tr")).to_contain_text(
        [re.compile(rf"Bo\s*{did} the scanner") for did in ("Renamed", "Separated", "Merged")]
    )


def test_every_note_is_kept_and_fleet_counts_what_alerts_lists(page, visit, fleet):
    with_alert(fleet)
    visit("/alerts").get_by_label("Note").fill("tube ordered")
    acknowledge(fleet.database, 1, "Ann", "engineer called")
    press(page, "Acknowledge")
    page.get_by_label("Note").fill("tube fitted")
    press(page, "Add note")
    notes = "Ann.*engineer called.*someone at 127.0.0.1.*tube ordered.*tube fitted"
    expect(page.locator(".finding")).to_contain_text(re.compile(notes, re.DOTALL))
    expect(visit("/").locator(".tile").first).to_have_text(re.compile(r"Open alerts\s*1"))


def test_a_worsened_alert_says_so_and_compare_uses_only_the_present_state(visit, fleet):
    fleet.scan(range(10), station="Sound", diameter_mm=280)
    faulty = {"diameter_mm": 280, "ctdivol_mgy": None}
    fleet.scan(range(22), **faulty)
    fleet.scan(range(22, 58), dose=0.55, **faulty)
    acknowledge(fleet.database, 1)
    fleet.scan(range(58, 74), dose=1 / 3.55, **faulty)
    alerts = visit("/alerts").inner_text()
    assert "Worsened, and was replaced" in alerts and "Baseline reset" not in alerts
    expect(visit("/compare").locator("tr", has_text="Sound")).to_contain_text("Reference")
    assert int(re.search(r"\+(\d+)% dose", visit("/compare").inner_text())[1]) == pytest.approx(255, abs=25)


def test_a_withheld_measure_and_a_denoiser_are_no_good_news(visit, fleet):
    fleet.scan(range(22), station="Withheld")
    fleet.scan(range(22, 30), station="Withheld", without=["dprime"])
    denoised = {"station": "Denoised", "diameter_mm": 280, "ctdivol_mgy": None}
    fleet.scan(range(22), **denoised)
    fleet.scan(range(22, 32), dose=2, **denoised)
    fleet.scan(range(10), station="Sound", diameter_mm=280)
    expect(visit("/alerts").locator(".finding.firing")).to_contain_text(
        ["undeclared denoiser", "d′ has been withheld since 2 March 2026"]
    )
    expect(visit("/compare").locator("tbody tr").first).to_contain_text(
        re.compile("No figure.*denoiser", re.DOTALL)
    )


def test_a_new_method_that_withholds_dprime_is_neither_drift_nor_stable(visit, fleet):
    fleet.scan(range(22))
    upgraded = {"method": 2, "without": ["dprime"]}
    fleet.scan(range(22, 30), **upgraded)
    assert state(visit) == "Partly watched"
    fleet.scan(range(30, 44), **upgraded)
    assert (state(visit), fleet.alerts(active=False)) == ("No d′", [])
    fleet.scan(range(44, 50), dose=FALL, **upgraded)
    assert state(visit) == "Alert"


def test_compare_gives_no_dprime_from_the_few_exams_that_still_have_one(visit, fleet):
    for exam in range(27):
        fleet.scan([exam], station="Denoised", diameter_mm=280, dose=2, without=["dprime"] * (exam % 3))
    fleet.scan(range(10), station="Sound", diameter_mm=280)
    rows = visit("/compare").locator("tbody tr")
    expect(rows).to_contain_text(["withheld", "Reference"])
    expect(rows.first).not_to_contain_text("% dose")


def test_a_silent_scanner_is_not_green_and_can_be_marked_as_out_of_use(page, visit, fleet, monkeypatch):
    fleet.scan(range(22))
    assert state(visit) == "Stable"
    monkeypatch.setattr(silence, "now", lambda: now() + timedelta(days=5))
    assert state(visit) == "Silent"
    visit("/scanners/1")
    press(page, "Mark as out of use")
    assert (state(visit), fleet.read(silence.stalled_scanners)) == ("Out of use", [])
    visit("/history")
    press(page, "Undo")
    assert state(visit) == "Silent"


def test_a_stable_chart_hides_neither_one_without_dprime_nor_one_that_is_learning(visit, fleet):
    fleet.scan(range(22))
    fleet.scan(range(22, 26), protocol="Chest renamed", dose=FALL)
    expect(visit("/").locator("tbody tr")).to_contain_text(re.compile(r"Stable\s*1 chart not yet watched"))
    fleet.scan(range(26, 48), protocol="Denoised", without=["dprime"])
    assert state(visit) == "No d′"
    expect(visit("/").locator(".tile", has_text="Stable scanners")).to_contain_text("0 of 1")


@pytest.mark.parametrize(("path", "menu"), [("/scanners/1", "chart"), ("/compare", "reference")])
def test_after_back_a_menu_names_what_is_drawn(page, visit, fleet, path, menu):
    fleet.scan(range(8), SOFT, LUNG, diameter_mm=280)
    select = visit(path).locator(f"select[name={menu}]")
    drawn = select.input_value()
    with page.expect_navigation():
        select.select_option(index=1)
    page.go_back()
    page.wait_for_timeout(200)  # A browser restores a menu's choice only after the page has loaded.
    assert select.input_value() == drawn
