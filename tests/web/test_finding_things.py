"""Searching the fleet, paging through results, and telling rows apart."""

import html
import re
from dataclasses import replace
from datetime import date, timedelta

import pytest

from reconiq.errors import Unavailable
from reconiq.fleet import counts
from reconiq.fleet.exams import ExamSeries
from reconiq.fleet.names import name_order
from reconiq.fleet.result import ScoredSeries, Stack
from reconiq.pacs.arrivals import Arrivals
from reconiq.pacs.spool import FolderSpool
from reconiq.report import Report, Status
from tests.fleet.drift.exams import series
from tests.pacs.pipelines import Pipeline
from tests.pacs.sending import images
from tests.web.people import quarantine
from tests.web.test_pages import listed, text_of


def scanners(client, **view):
    page = client.get("/", params=view).raise_for_status().text
    return re.findall(r'href="/scanners/\d+">([^<]+)', page)


def follow(client, answer, link):
    found = re.findall(rf'href="([^"]+)">{link}<', answer.text)
    return client.get(html.unescape(found[0])) if found else None


def test_names_sort_as_people_sort_them():
    names = ["2 West", "10 West", "ct 2", "CT3", "CT 10", "CT 10 b", "mr", "MR 1"]
    assert sorted(names[3:] + names[:3], key=name_order) == names


def test_the_fleet_is_searched_filtered_and_sorted(client, fleet):
    fleet.scan(range(26), station="CT-10", institution="Hôpital Nord")
    fleet.scan(range(26, 32), station="CT-10", institution="Hôpital Nord", dose=0.4)
    fleet.scan(range(2), station="ct 9", protocol="Abdomen", manufacturer="Acme")
    fleet.scan(range(3), station="Annex", lossy=True)
    assert scanners(client) == ["CT-10", "ct 9", "Annex"]
    assert scanners(client, sort="noise_hu") == ["CT-10", "Annex", "ct 9"]  # Two have no change yet.
    assert scanners(client, sort="name") == ["Annex", "ct 9", "CT-10"]
    assert scanners(client, sort="busy", search="", state="") == ["CT-10", "Annex", "ct 9"]
    for search, found in [("ct10", "CT-10"), ("NORD hopital", "CT-10"), ("acme abdo", "ct 9")]:
        assert scanners(client, search=search) == [found]
    assert scanners(client, state="alert") == ["CT-10"] and scanners(client, state="uncharted") == ["Annex"]
    assert "0 of 3 scanners · Show all No scanner matches" in text_of(client.get("/?modality=MR"))
    assert "noise rose" not in text_of(client.get("/?search=annex"))
    assert client.get("/?sort=colour").status_code == 400


def test_a_first_visit_says_what_has_arrived(client, fleet):
    failed = Stack(Report(status=Status.FAILED, reason="it is damaged"))
    fleet.store.save(ScoredSeries("1.1", [failed], 1))
    assert "none could be scored" in text_of(client.get("/"))
    Arrivals(fleet.database, timedelta(0)).image(ExamSeries("1", "1.2"), "PACS")
    page = text_of(client.get("/"))
    assert "1 series is in the queue" in page and "No scanner has sent" not in page


def test_results_are_counted_and_newer_leads_back_over_the_same_pages(client, fleet, monkeypatch):
    monkeypatch.setattr("reconiq.web.pages.listing.PAGE", 3)
    monkeypatch.setattr(counts, "MOST_COUNTED", 5)
    fleet.scan(range(1), lossy=True, slices=10)  # is replaced, and so not counted
    fleet.scan(range(8), lossy=True)
    fleet.scan(range(2), station="CT 2")
    for filters, count in [
        ("", "10 results"),
        ("scanner_id=1", "8 results"),
        ("cohort=patient", "2 results"),
        ("cohort=lossy", "More than 5 results"),
    ]:
        assert f"Results {count}" in text_of(client.get(f"/results?{filters}"))
    pages = [client.get("/results?scanner_id=1")]
    while older := follow(client, pages[-1], "Older"):
        pages.append(older)
    back = [pages[-1]]
    while newer := follow(client, back[-1], "Newer"):
        back.append(newer)
    assert [*map(listed, back)] == [*map(listed, pages[::-1])] == [[3, 2], [6, 5, 4], [9, 8, 7]]


def test_a_day_matches_no_undated_or_future_series(client, fleet):
    today = date.today()
    for exam, stated in enumerate([f"{today}T00:00:00", None, f"{today + timedelta(days=30)}T08:00:00"]):
        fleet.scan([exam], acquired_at=stated)
    for days in (f"since={today}&until={today}", f"since={today}", f"until={today}"):
        assert listed(client.get(f"/results?{days}")) == [1]
    assert "is after the last" in client.get("/results?since=2026-02-02&until=2026-02-01").text


def test_the_stacks_of_one_series_are_told_apart(client, fleet):
    whole = series(0)
    stacks = [replace(whole.stacks[0], label=f"B30f, stack {number}") for number in (1, 2)]
    fleet.store.save(replace(whole, stacks=stacks))
    page = text_of(client.get("/results"))
    assert all(f"Chest B30f · stack {number} · 5 mm · 120 kV" in page for number in (1, 2))


def test_a_quarantined_series_names_its_exam_and_may_be_retried_twice(client, fleet):
    fleet.store.save(other := series(0, station="Annex"))
    quarantine(fleet, key := ExamSeries(other.study_uid, "1.2.3").key)
    assert f"Annex, 1 Mar 2026, 08:00 Chest Study {other.study_uid} Series 1.2.3" in text_of(
        client.get("/queue")
    )
    assert [client.post("/queue/retry", data={"series_uid": key}).status_code for _ in "12"] == [303, 303]
    assert text_of(client.get("/history")).count("Retried") == 1
    assert client.post("/queue/discard", data={"series_uid": key}).status_code == 404


def test_a_full_spool_is_on_every_page_until_an_image_is_kept(client, fleet, tmp_path):
    pipeline = Pipeline(fleet.database, tmp_path / "spool")
    roomy, pipeline.spool = pipeline.spool, FolderSpool(tmp_path / "spool", reserve_mib=1, limit_mib=1)
    with pytest.raises(Unavailable):
        pipeline.receive(images(1))
    assert "Receiving has stalled. The spool is full. Images have been" in text_of(client.get("/names"))
    pipeline.spool = roomy  # as after a restart with a larger disk
    pipeline.receive(images(1))
    assert "stalled" not in text_of(client.get("/names"))
