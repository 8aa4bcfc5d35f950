"""Phantom QA through the pages: tolerances, alerts, what is overdue, and relabelling."""

from dataclasses import replace

import numpy as np
import pytest
import sqlalchemy as sa

import reconiq
from reconiq.errors import InvalidInput
from reconiq.fleet.drift.resets import reset_baseline
from reconiq.fleet.exam_tables import exam_doses
from reconiq.fleet.qa import alerts
from reconiq.fleet.qa.entering import limits_from
from reconiq.fleet.qa.overview import latest_qa
from reconiq.fleet.qa.tolerances import Tolerance, verdicts_on
from reconiq.fleet.result import Origin
from reconiq.measures.phantom.acr import PARTLY_SEEN
from reconiq.report import Anatomy, Measure, Verdict
from reconiq.synthetic.phantom import WATER, phantom_volume
from reconiq.tolerances import PUBLISHED
from tests.fleet.drift.exams import Fleet, series, when


@pytest.fixture
def fleet(database):
    return Fleet(database)


def water(exam, hu, **options):
    """A made-up phantom scan. With no `hu`, water could not be measured."""
    scan = series(exam, anatomy=Anatomy.PHANTOM, **{"protocol": "Daily QA"} | options)
    if hu is not None:
        scan.stacks[0].report.measures["water_hu"] = Measure(hu, hu - 0.2, hu + 0.2)
        scan.stacks[0].report.verdicts["water_hu"] = PUBLISHED["water_hu"].verdict(hu)
    return scan


def post(client, path, **form):
    answer = client.post(path, data=form)
    assert answer.status_code == 303, answer.text


def test_the_first_failure_alerts_and_only_a_pass_under_the_same_setup_ends_it(fleet, client):
    fleet.store.save(water(0, 15))
    [alert] = fleet.read(alerts.latest)
    assert alert.live and "Water reads 15.0 HU, over its limit of 7 HU (120 kV" in alert.message
    assert [chart.state for chart in fleet.charts()] == ["alert"]
    for path in ("/", "/alerts", "/qa", "/qa?scanner=1", "/scanners/1"):
        assert "Water reads 15.0 HU" in client.get(path).text
    post(client, f"/qa/alerts/{alert.id}", by="Ann")
    for scan in (water(1, 16), water(2, None), water(3, 0, kvp=80.0), water(-1, 0)):
        fleet.store.save(scan)
        assert [(each.id, each.status) for each in fleet.read(alerts.latest)] == [(alert.id, "acknowledged")]
    fleet.store.save(water(4, 7))
    assert [each.outcome for each in fleet.read(alerts.latest, ended=True)] == ["recovered"]

    fleet.store.save(water(5, -9))
    post(client, f"/qa/alerts/{alert.id + 1}", close="true")
    fleet.store.save(water(6, 0, kvp=80.0))
    assert fleet.read(alerts.latest) == []
    fleet.store.save(water(7, -9))
    assert [each.since for each in fleet.read(alerts.latest)] == [when(7)]


def test_a_phantom_chart_that_is_learning_adds_no_empty_column_to_the_fleet(fleet, client):
    fleet.scan(range(22), station="Sound")
    fleet.store.save(water(22, 15))
    page = client.get("/").text
    head = page[page.index("<thead") : page.index("</thead")]
    assert "Noise" in head and "Water" not in head and "This alert needs no baseline" in page


def test_an_alert_is_open_if_the_latest_scan_fails_in_any_order_of_arrival(fleet):
    rng = np.random.default_rng(0)
    readings, seen = rng.uniform(-14, 14, 12), []
    for exam in np.argsort(np.arange(12) + rng.normal(0, 2, 12)).tolist():
        fleet.store.save(water(exam, readings[exam], origin=Origin.BACKFILL))
        seen.append(exam)
        assert [each.live for each in fleet.read(alerts.latest)] == [False] * int(
            abs(readings[max(seen)]) > 7
        )


def test_verdicts_and_alerts_follow_the_sites_tolerances_and_intervals(fleet, client):
    [first], [second] = (fleet.store.save(water(0, 5, station=name)) for name in ("CT 1", "CT 2"))
    fleet.store.save(water(0, None, station="CT 3"))

    def outcomes():
        return [fleet.store.get(each).report.verdicts["water_hu"].outcome for each in (first, second)]

    assert {each.standing for each in fleet.read(latest_qa)} == {"overdue"}
    post(client, "/qa/interval", scope="CT", days="3660 days")
    assert [each.standing for each in fleet.read(latest_qa)] == ["not assessed", "pass", "pass"]
    post(client, "/qa/tolerances", measure="CT water_hu", scanner=2, least="−5,5 HU", most="6")
    post(client, "/qa/tolerances", measure="CT water_hu", most="± 4")
    assert outcomes() == ["fail", "pass"]
    assert [each.scanner for each in fleet.read(alerts.latest)] == ["CT 1"]
    assert "−5.5 to 6 HU" in client.get("/qa/tolerances").text
    assert (
        client.post("/qa/tolerances", data={"measure": "MR snr", "scanner": 1, "least": 9}).status_code == 400
    )
    post(client, "/qa/tolerances/3/remove")
    assert outcomes() == ["pass", "pass"]
    assert [each.outcome for each in fleet.read(alerts.latest, ended=True)] == ["withdrawn"]
    with pytest.raises(InvalidInput, match="two numbers"):
        limits_from("snr", "1,000", "")


@pytest.mark.parametrize(("hu", "standing"), [(0, "pass"), (40, "fail"), (110, "not assessed")])
def test_a_first_scan_with_a_gross_offset_does_not_pass_on_its_uniformity(fleet, client, hu, standing):
    [report] = reconiq.score(phantom_volume([WATER] * 4, water_hu=hu))
    assert report.verdicts["uniformity_hu"].outcome == "pass"
    scan = water(0, None)
    scan.stacks[0].report.measures.update(report.measures)
    scan.stacks[0].report.verdicts.update(report.verdicts)
    fleet.store.save(scan)
    [scanner] = fleet.read(latest_qa)
    assert [check.standing for check in scanner.checks] == [standing]
    assert ("CT numbers are badly wrong" in client.get("/qa").text) is (hu == 110)


def test_no_tolerance_passes_a_test_that_was_made_only_in_part():
    site = {"ghosting_percent": Tolerance("MR", "ghosting_percent", most=1)}
    for published, value, outcome in [
        (PARTLY_SEEN, 0.5, "not assessed"),
        (PARTLY_SEEN, 2, "fail"),
        (Verdict.not_assessed("another phantom"), 0.5, "pass"),
    ]:
        [verdict] = verdicts_on({"ghosting_percent": value}, {"ghosting_percent": published}, site).values()
        assert verdict.outcome == outcome


def test_a_label_moves_charts_and_doses_outlasts_rescoring_and_is_undone(fleet, client):
    def filed():
        cohorts = fleet.read(lambda connection: connection.scalars(sa.select(exam_doses.c.cohort)).all())
        return {chart.anatomy: chart.exams for chart in fleet.charts()}, cohorts.count("phantom")

    fleet.scan(range(4))
    reset_baseline(fleet.database, 1, "intended", when(1))
    post(client, "/results/4/label", label="phantom")
    assert filed() == ({"chest": 3, "phantom": 1}, 1)
    assert [chart.baseline_from for chart in fleet.charts()] == [when(1), None]
    [again] = fleet.store.save(series(3), rescore=True)
    assert filed() == ({"chest": 3, "phantom": 1}, 1)
    assert "This series is labelled as phantom" in client.get(f"/results/{again}").text
    post(client, "/history/2/undo")
    assert filed() == ({"chest": 4}, 0)

    post(client, "/results/1/label", label="patient")
    post(client, "/protocols/1/label", label="phantom")
    fleet.scan([4])
    lossy = series(5)
    stack = replace(lossy.stacks[0], acquisition=replace(lossy.stacks[0].acquisition, lossy=True))
    fleet.store.save(replace(lossy, stacks=[stack]))
    assert filed() == ({"chest": 1, "phantom": 4}, 5)
    assert "Labelled as phantom" in client.get("/names/protocols/1").text
    post(client, "/protocols/1/label", label="none")
    assert filed() == ({"chest": 5}, 0)


def test_a_patient_that_was_taken_for_a_phantom_loses_its_verdicts_and_its_alert(fleet, client):
    fleet.store.save(water(0, 40))
    post(client, "/results/1/label", label="patient")
    assert fleet.store.get(1).report.verdicts == {} and fleet.read(alerts.latest) == []
    post(client, "/history/1/undo")
    assert len(fleet.read(alerts.latest)) == 1


def test_the_menu_offers_only_the_inserts_that_were_seen_and_nothing_that_only_patients_have(fleet, client):
    scan = water(0, 0)
    scan.stacks[0].report.measures["insert_teflon_hu"] = Measure(925, 922, 928)
    fleet.store.save(scan)
    page = client.get("/qa/tolerances").text
    offered = [name for name in ("water_hu", "insert_teflon_hu", "insert_bone_hu", "fat_hu") if name in page]
    assert offered == ["water_hu", "insert_teflon_hu"]
