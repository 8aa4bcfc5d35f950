import csv
import html
import io
import re
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks import pages
from reconiq.fleet.drift import tables
from reconiq.fleet.drift.resets import edition
from reconiq.fleet.result import ScoredSeries, Stack
from reconiq.report import Anatomy, Report, Status
from tests.fleet.drift.exams import SHARPER, series
from tests.presentation import test_verdicts

LISTS = [
    "/",
    "/exams",
    "/alerts",
    "/compare",
    "/results",
    "/queue",
    "/names",
    "/history",
    "/rank",
    "/rank/agreement",
]


def text_of(answer):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", answer.raise_for_status().text)).split())


def listed(answer):
    return [int(each) for each in re.findall(r'href="/results/(\d+)"', answer.raise_for_status().text)]


def test_every_page_of_a_new_node_says_what_to_do(client):
    for path in LISTS:
        assert 'class="empty"' in client.get(path).raise_for_status().text, path


def test_a_page_that_hides_a_typed_word_says_why(client, fleet):
    why = "Typed text can name a patient"
    fleet.store.save(series(0, protocol="Chest"))
    assert why not in text_of(client.get("/results"))
    fleet.store.save(series(1, protocol="Chest Nordvik"))
    for path in ("/results", "/names", "/results/2"):
        assert "Chest [word 1]" in (page := text_of(client.get(path))) and why in page, path


def test_a_verdict_is_stored_and_shown(client, fleet):
    fleet.store.save(ScoredSeries("1.2.3", [Stack(test_verdicts.REPORT)], 3))
    assert "Fail, limit at least 82 % (ACR)" in text_of(client.get("/results/1"))
    assert "uniformity_percent: fail" in client.get("/results.csv").text


def test_the_fleet_is_listed_worst_first(client, fleet):
    fleet.scan(range(3), station="A learning")
    fleet.scan(range(30), station="B stable")
    fleet.scan(range(30), station="C drifted")
    fleet.scan(range(30, 38), SHARPER, station="C drifted")
    fleet.scan(range(1), station="0 lossy", lossy=True)
    answer = client.get("/")
    assert re.findall(r'href="/scanners/\d+">([^<]+)', answer.text) == [
        "C drifted",
        "B stable",
        "A learning",
        "0 lossy",
    ]
    assert "kernel B30f became B45f on 2 March 2026" in text_of(answer)
    for scanner in range(1, 5):
        assert client.get(f"/scanners/{scanner}").status_code == 200
    assert "no exam that early" in text_of(client.get("/scanners/2?until=2001-01-01"))


def test_a_dose_figure_is_given_at_equal_technique_and_withheld_otherwise(client, fleet):
    fleet.scan(range(30), station="Full")
    fleet.scan(range(30), station="Half", dose=0.5, ctdivol_mgy=4.0)
    fleet.scan(range(30), station="Low kV", kvp=100.0)
    fleet.scan(range(12), station="Idle", method=2)
    page = text_of(client.get("/compare?protocol=1&reference=1"))
    assert page.count("other version") == 2
    [needed] = re.findall(r"\+(\d+)% dose", page)
    assert int(needed) == pytest.approx(100, abs=10)
    assert "No figure The tube voltage differs (120 and 100)" in page
    [spare] = re.findall(r"−(\d+)% dose", text_of(client.get("/compare?protocol=1&reference=2")))
    assert int(spare) == pytest.approx(50, abs=3)


def test_results_are_filtered_and_paged_without_a_gap(client, fleet):
    fleet.scan(range(60), lossy=True)
    fleet.scan(range(60, 64), station="CT 2")
    first = client.get("/results?scanner_id=1&protocol_id=&status=scored&since=")
    [older] = re.findall(r'href="([^"]+)">Older', first.text)
    assert listed(first) + listed(client.get(html.unescape(older))) == list(range(60, 0, -1))
    assert listed(client.get("/results?since=2026-03-03&until=2026-03-03&cohort=patient")) == [64, 63, 62, 61]
    rows = list(
        csv.DictReader(io.StringIO(client.get("/results.csv?scanner_id=2").content.decode("utf-8-sig")))
    )
    assert [row["scanner"] for row in rows] == ["CT 2"] * 4
    assert float(rows[0]["dprime"]) == pytest.approx(
        fleet.store.get(61).report.measures["dprime"].value, rel=1e-3
    )


def test_results_go_by_date_whenever_they_were_stored_and_a_wrong_clock_does_not_lead(client, fleet):
    fleet.scan([5, 3, 4])
    fleet.scan([6], acquired_at="2999-01-01T00:00:00")
    fleet.scan([7], acquired_at=None)
    assert listed(client.get("/results")) == [5, 4, 1, 3, 2]
    assert listed(client.get("/results?after=1")) == [3, 2]


def test_an_exam_is_found_by_an_accession_number_that_is_never_shown(client, fleet):
    fleet.scan(range(2))
    fleet.store.save(replace(series(2), accession_number="ACC-90210"))
    answer = client.post("/results/lookup", data={"accession_number": " acc-90210"}, follow_redirects=True)
    assert listed(answer) == [3]
    assert (
        "90210"
        not in str(answer.url) + answer.text + client.get("/results/3").text + client.get("/results.csv").text
    )
    answer = client.post("/results/lookup", data={"accession_number": "ACC-9"}, follow_redirects=True)
    assert "No exam has that accession number" in text_of(answer)


def test_a_formula_in_a_station_name_stays_text_in_the_csv(client, fleet):
    fleet.scan(range(1), station="=1+1", protocol="@MAX(A1)")
    [row] = csv.DictReader(io.StringIO(client.get("/results.csv").text))
    assert (row["scanner"], row["protocol"]) == ("'=1+1", "'@MAX(A1)")


def test_a_series_page_explains_a_skipped_or_replaced_result(client, fleet):
    skipped = Stack(Report(status=Status.SKIPPED, reason="it is a localizer"))
    fleet.store.save(ScoredSeries("2.25.1", [skipped], 1))
    fleet.scan(range(1), slices=10)
    fleet.scan(range(1), slices=60)
    assert "It is a localizer" in text_of(client.get("/results/1"))
    assert "was replaced" in text_of(client.get("/results/2"))
    assert 3 in listed(client.get("/results/2"))
    assert client.get("/results/3/image.jpg").status_code == 404


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/scanners/9", 404, "There is no scanner 9"),
        ("/charts/9", 404, "There is no chart 9"),
        ("/nowhere", 404, "Not found"),
        ("/results?since=yesterday", 400, "Since: input should be a valid date"),
        (f"/results/{2**70}", 400, "less than"),
        ("/rank?rater=%3D&modality=CT", 400, "name holds a letter"),
    ],
)
def test_a_bad_address_names_its_fault(client, path, status, cause):
    answer = client.get(path, headers={"accept": "text/html"})
    assert answer.status_code == status
    assert cause in answer.text


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.one_of(
        st.text(max_size=8), st.integers(), st.dates(), st.sampled_from(["0001-01-01", "9999-12-31", "\0"])
    )
)
def test_no_value_in_a_field_is_a_server_error(client, fleet, value):
    fleet.scan(range(1))
    for path, name in [
        ("/results", "after"),
        ("/results", "until"),
        ("/results", "before"),
        ("/results/lookup", "exam"),
        ("/exams", "after"),
        ("/", "search"),
        ("/scanners/1", "until"),
        ("/compare", "reference"),
    ]:
        assert client.get(path, params={name: str(value)}).status_code < 500
    for path, name in [
        ("/charts/1/reset", "since"),
        ("/names/scanners/1/rename", "name"),
        ("/names/protocols/1/merge", "into"),
        ("/queue/retry", "series_uid"),
        ("/results/lookup", "accession_number"),
    ]:
        form = {"cause": "intended", "edition": fleet.read(edition, 1), name: str(value)}
        assert client.post(path, data=form).status_code < 500


def test_the_page_benchmark_runs():
    measured = pages.measure(few=20, many=100, repeats=1)
    assert (measured["many"], list(measured["pages"])) == (100, list(pages.PAGES))


def test_the_header_changes_hold_the_dose_that_an_alert_names(fleet, client):
    fleet.scan(range(26))
    fleet.scan(range(26, 32), dose=0.5, ctdivol_mgy=4.0)
    alert, changes = text_of(client.get("/scanners/1")).split("Header changes among these exams")
    assert "CTDIvol fell 50%" in alert and changes.startswith(" CTDIvol fell 50%")


def test_a_measure_with_a_new_model_is_marked_as_not_watched(fleet, client):
    fleet.scan(range(26))
    assert "unwatched" not in text_of(client.get("/"))
    fleet.scan([26], model="2")
    page = text_of(client.get("/"))
    assert page.count("unwatched") == 1 and "Partly watched" in page and "Stable scanners 0 of 1" in page
    chart = text_of(client.get("/scanners/1"))
    assert "Scored by method 1, perceptual-ct 2, and not yet adjusted for size. Not drawn: 26 exams" in chart


def test_a_phantom_is_named_once(fleet, client):
    fleet.scan(range(2), anatomy=Anatomy.PHANTOM)
    for path in ("/", "/scanners/1", "/compare"):
        text = text_of(client.get(path)).lower()
        assert "thick soft tissue (phantom)" in text and "(phantom) · phantom" not in text, path


def test_an_alert_that_has_ended_is_listed(fleet, client):
    fleet.scan(range(26))
    fleet.scan(range(26, 32), dose=0.4)
    client.post("/charts/1/reset", data={"cause": "intended", "edition": "0.1"})
    assert re.search("Recently ended.*noise rose.*Baseline reset on", text_of(client.get("/alerts")))


def test_a_backfills_many_findings_do_not_push_a_live_alert_off_the_front_page(fleet, client):
    fleet.scan(range(26))
    fleet.scan(range(26, 32), dose=0.4)
    with fleet.database.write() as connection:
        alert = connection.execute(tables.alerts.select()).one()._asdict()
        past = [alert | {"id": alert["id"] + number, "live": False} for number in range(1, 120)]
        connection.execute(tables.alerts.insert(), past)
    assert "noise rose" in text_of(client.get("/"))
