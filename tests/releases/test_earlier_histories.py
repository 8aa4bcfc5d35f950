"""Each release's charts, alerts, notes and votes open whole on both databases. `history.py` writes them."""

import json
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest
from pytest import approx

from reconiq.acquisition.contrast import UNNAMED_AGENT
from reconiq.database.engine import Database
from reconiq.database.migrate import migrate
from reconiq.errors import InvalidInput
from reconiq.fleet import outbox
from reconiq.fleet.drift import comparison
from reconiq.fleet.drift.monitor import catch_up
from reconiq.fleet.drift.resets import reset_baseline
from reconiq.fleet.query import Query
from reconiq.web.server import WebServer
from reconiq.web.settings import WebSettings
from tests.fleet.drift.exams import LUNG, Fleet
from tests.programs import program
from tests.releases.history import LOW, go_on, scan, told

ARCHIVES = sorted(Path(__file__).with_name("histories").glob("*.zip"))
RESUMED = ("Half promoted", "thin lung")


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.stem)
def unpacked(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


@pytest.fixture(params=["sqlite", "postgresql"])
def fleet(request, unpacked):
    """The release's database after this one's migrations. `facts` is what the release said of it."""
    location = unpacked / "reconiq.db"
    if request.param == "postgresql":
        location = request.getfixturevalue("postgresql_server").url
        empty = "DROP SCHEMA public CASCADE; CREATE SCHEMA public"
        restore = ["--set", "ON_ERROR_STOP=1", "--command", empty, "--file", unpacked / "postgresql.sql"]
        subprocess.run([program("psql"), *restore, location], check=True, capture_output=True)
    migrate(database := Database(location))
    fleet = Fleet(database)
    fleet.facts = json.loads((unpacked / f"{request.param}.json").read_text())
    yield fleet
    database.close()


def assert_holds(now, then, place="it"):
    """A later release may add fields. Numbers may differ in their last digits between processors."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value, f"{place}[{key!r}]")
    elif isinstance(then, list):
        for index, (ours, theirs) in enumerate(zip(now, then, strict=True)):
            assert_holds(ours, theirs, f"{place}[{index}]")
    else:
        assert now == (approx(then, rel=1e-6, abs=1e-9) if isinstance(then, float) else then), place


def unchanged(charts):
    """All but the one chart that the upgrade puts back in use. A chart no longer has one set of models."""
    for each in charts:
        each["chart"].pop("models", None)
    return [each for each in charts if (each["chart"]["scanner"], each["chart"]["role"]) != RESUMED]


def statuses(fleet):
    return [(alert.id, alert.status) for alert in fleet.alerts(active=False)]


def test_results_charts_alerts_notes_and_votes_are_as_they_were(fleet):
    then, now = fleet.facts["then"], told(fleet)
    assert [result["measures"] for result in now["results"]] == [
        result["measures"] for result in then["results"]
    ]
    assert_holds(now | {"charts": unchanged(now["charts"])}, then | {"charts": unchanged(then["charts"])})
    notes = {alert["note"] for chart in now["charts"] for alert in chart["alerts"]}
    assert "Röhre geprüft: Acknowledged" in notes and len(now["votes"]) == 3
    assert {each["chart"]["state"] for each in now["charts"]} >= {
        "alert",
        "acknowledged",
        "stable",
        "superseded",
    }


def test_judging_every_chart_from_its_start_finds_what_that_release_found(fleet):
    owed = fleet.read(outbox.outstanding)
    assert sum(iter(lambda: catch_up(fleet.database), False)) == len(fleet.charts())
    assert_holds(unchanged(told(fleet)["charts"]), unchanged(fleet.facts["then"]["charts"]))
    assert fleet.read(outbox.outstanding) == owed


def test_past_exams_give_dose_its_baseline_at_once(fleet):
    chart = next(chart for chart in fleet.charts() if chart.scanner == "Sound")
    doses = fleet.history(chart).traces["dose"]
    assert set(doses.measured) == {8.0} and doses.centre[-1] == approx(8)


def test_ges_exposure_is_no_longer_shown_as_mas(fleet):
    stated = {result.scanner: result.acquisition.exposure_mas for result in fleet.store.find(Query())}
    assert (stated["GE MEDICAL SYSTEMS"], stated["Generic"]) == (None, 4684)


def test_the_next_exams_are_judged_as_that_release_judged_them(fleet):
    go_on(fleet)
    # The quiet charts go on as they were, and have begun to learn the measures that their release lacked.
    for chart in (each["chart"] for each in fleet.facts["next"]):
        if chart["scanner"] in ("Sound", "MR", "Recovered"):
            assert chart["state"] == "stable"
            chart["state"] = "partial"
    assert_holds(unchanged(told(fleet)["charts"]), unchanged(fleet.facts["next"]))


def test_new_methods_after_the_upgrade_raise_no_alert_and_end_none(fleet):
    before = statuses(fleet)
    for station, dose in {"Sound": 1, "Recovered": 1, "Acknowledged": LOW, "Promoted": LOW}.items():
        scan(fleet, station, range(60, 82), dose=dose, method=2, bundle="site-3")
    assert statuses(fleet) == before


def test_a_strength_that_is_now_read_changes_no_chart_even_as_past_exams_are_rescored(fleet):
    before, charts = statuses(fleet), [chart.id for chart in fleet.charts()]
    now_read = {"strength": "ASiR-V 50%", "ctdi_phantom_cm": 32, "rescore": True}
    scan(fleet, "Acknowledged", range(27, 31), dose=LOW, **now_read)
    scan(fleet, "Acknowledged", range(22), **now_read)
    assert (statuses(fleet), [chart.id for chart in fleet.charts()]) == (before, charts)
    [chart] = (chart for chart in fleet.charts() if chart.scanner == "Acknowledged")
    assert (chart.exams, chart.technique) == (31, "B30f, ASiR-V 50%, 5 mm")
    assert not any("strength" in change for alert in fleet.alerts() for change in alert.changes)


@pytest.mark.parametrize("exams", [range(27), range(14, 27), range(27, 35)], ids=["all", "some", "new"])
def test_a_chart_whose_contrast_was_misread_goes_on_under_its_true_phase(fleet, exams):
    before, charts = statuses(fleet), [chart.id for chart in fleet.charts()]
    for station in ("Acknowledged", "Reset"):
        for exam in exams:
            scan(
                fleet,
                station,
                [exam],
                dose=1 if exam < 22 else LOW,
                contrast_agent=UNNAMED_AGENT,
                rescore=True,
            )
    assert (statuses(fleet), [chart.id for chart in fleet.charts()]) == (before, charts)
    assert {chart.scanner for chart in fleet.charts() if chart.phase == "enhanced"} == {
        "Acknowledged",
        "Reset",
    }


def test_a_scanner_keeps_its_exams_in_the_comparison_once_more_of_its_headers_are_read(fleet):
    scan(fleet, "Sound", [60], strength="ASiR 50%", ctdi_phantom_cm=32)
    rows = (row for group in fleet.read(comparison.compare, 1) for row in group.rows)
    assert [(row.exams, row.ctdivol_mgy) for row in rows if row.scanner == "Sound"] == [(25, approx(8))]


def test_an_alert_that_was_waiting_for_its_charts_successor_is_open_again(fleet):
    [alert] = (alert for alert in fleet.alerts() if (alert.scanner, alert.role) == RESUMED)
    scan(fleet, "Half promoted", [28], LUNG, dose=LOW, bundle="site-2")
    assert (alert.id, "firing") in statuses(fleet)
    assert [chart.exams for chart in fleet.charts() if chart.id == alert.chart_id] == [28]
    assert alert.id in fleet.read(
        lambda connection: connection.scalars(outbox.waiting(outbox.Kind.ALERT)).all()
    )


def test_every_chart_has_its_page_and_a_superseded_one_is_read_only(fleet):
    charts = [each["chart"] for each in told(fleet)["charts"]]
    with (
        WebServer(WebSettings(port=0), fleet.store) as web,
        httpx.Client(base_url=web.url, trust_env=False) as client,
    ):
        for chart in charts:
            page = client.get(f"/charts/{chart['id']}", follow_redirects=True).raise_for_status().text
            assert ("Reset baseline" in page) is (chart["state"] != "superseded")
        assert "Röhre geprüft: Recovered" in client.get("/alerts").text
        assert client.get("/compare").is_success
    superseded = next(chart for chart in charts if chart["state"] == "superseded")
    with pytest.raises(InvalidInput, match="superseded"):
        reset_baseline(fleet.database, superseded["id"], "intended")
