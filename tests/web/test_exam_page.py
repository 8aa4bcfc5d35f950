"""The page of one exam, and the ways to it."""

import io
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from reconiq.dose.events import DoseReport, Event, EventKind
from reconiq.fleet.exams import ExamSeries
from reconiq.presentation import kept_pictures
from reconiq.report import Evidence, Report
from reconiq.volume import Acquisition
from reconiq.web.rendering import exam_address
from tests.fleet.drift.exams import series
from tests.pacs.pipelines import Pipeline
from tests.pacs.sending import images
from tests.presentation.test_outputs import VOLUME
from tests.web.people import quarantine
from tests.web.test_pages import listed, text_of

EVENTS = [
    Event("1.1", EventKind.LOCALIZER, kvp=120, ctdivol_mgy=0.13, phantom_cm=32, dlp_mgy_cm=6.5),
    Event("1.2", EventKind.SPIRAL, kvp=120, length_mm=350, ctdivol_mgy=8.0, phantom_cm=32, dlp_mgy_cm=280.0),
]


def look_up(client, number):
    return client.post("/results/lookup", data={"accession_number": number}, follow_redirects=True)


def test_a_half_dose_exam_stands_out_from_a_usual_one(client, fleet):
    fleet.scan(range(30))
    for exam, dose in ((30, 1.0), (31, 0.5)):
        made = series(exam, dose=dose, ctdivol_mgy=8 * dose, diameter_mm=300)
        fleet.store.save(replace(made, accession_number=f"A{exam}"))
    assert "As usual" in (usual := text_of(look_up(client, "A30"))) and "No dose report has come" in usual
    page = text_of(answer := look_up(client, "A31"))
    assert "As usual" not in page and "ose is 50% of the usual" in page
    # The made-up noise is 10 HU at 280 mm, rises 0.9% a millimetre, and goes as one over the root of the dose.
    value, expected = map(float, re.search(r"Noise, HU ([\d.]+) ([\d.]+)", page).groups())
    assert expected == pytest.approx(10 * np.exp(0.009 * 20), rel=0.03)
    assert value / expected == pytest.approx(2**0.5, rel=0.08)
    assert "/scanners/1?exam=32" in answer.text
    assert "dose is 50% of the usual" in text_of(client.get("/results/32"))
    assert text_of(client.get("/results")).count("Far from usual") == 1


def test_an_exam_with_only_a_dose_report_is_found_and_listed(client, fleet):
    made = Acquisition(station="CT 1", protocol="Chest", acquired_at="2026-03-01T08:00:00")
    fleet.store.save_dose(DoseReport("1.5", "1.5.1", "1.5.1.1", EVENTS, made, accession_number="A1"))
    page = text_of(look_up(client, "A1"))
    assert "CTDIvol 8.00 mGy Main scan, 32 cm phantom" in page and "DLP 286 mGy·cm" in page
    assert "Spiral 120 350 8.00 32 cm phantom 280" in page and "None of its images has come" in page
    assert 'href="/exams/1.5"' in client.get("/exams?since=2026-03-01").text
    assert "286.5" in client.get("/exams.csv").text
    assert "dose reports, and no images" in text_of(client.get("/"))


def test_a_number_that_several_exams_share_lists_them_all(client, fleet):
    for exam, study_uid in enumerate(["1.1", "odd/uid?#", None]):
        fleet.store.save(replace(series(exam), study_uid=study_uid, accession_number="A1"))
    answer = look_up(client, "A1")
    assert listed(answer) == [3] and answer.request.method == "GET"
    assert [listed(client.get(each)) for each in re.findall('href="(/exams/[^"]+)', answer.text)] == [
        [2],
        [1],
    ]
    assert [client.get(f"/exams/{each}").status_code for each in ("1.9", "%00")] == [404, 404]


def test_an_exam_names_its_series_in_quarantine(client, fleet):
    fleet.store.save(made := series(0))
    quarantine(fleet, ExamSeries(made.study_uid, made.series_uid).key)
    page = text_of(client.get(exam_address(made.study_uid)))
    assert "is in quarantine : the worker died" in page and "Not compared" in page


def test_a_series_that_never_scores_is_still_found_by_its_accession_number(client, fleet, tmp_path):
    pipeline = Pipeline(fleet.database, tmp_path / "spool", attempts=1)
    pipeline.worker._store, pipeline.on_score = fleet.store, lambda: 1 / 0
    tags = {"AccessionNumber": "ACC-777", "PatientName": "Chest^Ann", "SeriesDescription": "Chest ACC-777"}
    pipeline.receive(images(2, StudyInstanceUID="1.2", SeriesInstanceUID="1.2.3", **tags))
    pipeline.work()
    assert look_up(client, "ACC-777").url.path == "/exams/1.2"
    assert "CT1" in (page := text_of(client.get("/queue"))) and "777" not in page


def test_each_worst_slice_is_served_as_its_own_picture(client, fleet):
    greys = np.array([-160, 40, 240], np.float32)  # HU, which are shown as 85, 155 and 225
    volume = replace(
        VOLUME, slices=greys[:, None, None] * np.ones((3, VOLUME.rows, VOLUME.columns), np.float32)
    )
    evidence, made = Evidence(worst_slices=[2, 0, 1]), series(0)
    kept = kept_pictures.draw(volume, Report(slices=3, evidence=evidence))
    stack = replace(made.stacks[0], report=replace(made.stacks[0].report, evidence=evidence), thumbnail=kept)
    fleet.store.save(replace(made, stacks=[stack]))
    shown = re.findall(
        r'<img src="(/results[^"]+)" alt="([^"]+)', client.get(exam_address(made.study_uid)).text
    )
    means = {name: np.mean(Image.open(io.BytesIO(client.get(address).content))) for address, name in shown}
    assert means == pytest.approx({"Slice 3": 225, "Slice 1": 85, "Slice 2": 155}, abs=1)
    assert np.mean(Image.open(io.BytesIO(client.get("/results/1/image.jpg").content))) == pytest.approx(
        155, abs=1
    )
    assert client.get("/results/1/worst/3.jpg").status_code == 404
