"""Runs of ruined slices are found, and are named in every output as a PACS shows them."""

import json

import numpy as np
import pydicom
import pytest
from pytest import approx
from rich.console import Console
from scipy import ndimage

import reconiq
from reconiq.measures.common import ruined
from reconiq.measures.scans import scan_of
from reconiq.pacs.reports.structured import remarks
from reconiq.presentation.charts import figures
from reconiq.presentation.csv_table import report_row
from reconiq.presentation.page import ReportPage
from reconiq.presentation.terminal import print_reports
from reconiq.reading import read, read_volume
from reconiq.report import Curve, Evidence, Report
from reconiq.rpc.reports import report_from_proto, report_to_proto
from reconiq.volume import SliceLabel
from tests.measures.scans import real, values, with_voxels

FAULTS = {
    ruined.SMEARED: lambda hu: ndimage.uniform_filter1d(hu, 15, axis=2),
    ruined.BLURRED: lambda hu: ndimage.gaussian_filter(hu, (0, 1.5, 1.5)),
    ruined.NOISY: lambda hu: hu + np.random.default_rng(0).normal(0, 50, hu.shape),
    ruined.BLANK: lambda hu: np.full_like(hu, -1000),
    ruined.DISPLACED: lambda hu: np.roll(hu, 48, axis=2),
}


def spoilt(volume, reason, *runs):
    voxels = volume.voxels()
    for run in runs:
        voxels[run] = FAULTS[reason](voxels[run])
    return with_voxels(volume, voxels)


@pytest.mark.parametrize("reason", FAULTS)
@pytest.mark.parametrize("run", [[9], [*range(8, 12)], [*range(14, 24)]], ids=len)
def test_a_run_is_found_with_its_reason(data, reason, run):
    volume = spoilt(real(data / "ct/chest/philips-soft", 28), reason, run)
    assert scan_of(volume).survey.ruined == dict.fromkeys(run, reason)


def test_runs_at_the_ends_are_found_and_the_slices_between_are_spared(data):
    volume = spoilt(real(data / "ct/chest/philips-soft", 28), ruined.SMEARED, [0, 1, 2], [10, 11], [26, 27])
    assert sorted(scan_of(volume).survey.ruined) == [0, 1, 2, 10, 11, 26, 27]


def test_the_few_sound_slices_of_a_smeared_series_are_spared(data):
    volume = spoilt(real(data / "ct/chest/lidc-0002"), ruined.SMEARED, [*range(2, 10)])
    assert scan_of(volume).survey.ruined == dict.fromkeys(range(2, 10), ruined.SMEARED)


def test_ruined_slices_do_not_lower_the_noise(data):
    volume = real(data / "ct/chest/lidc-0002")
    blurred = spoilt(volume, ruined.BLURRED, [4, 5, 6, 7])
    assert values(blurred)["noise_hu"] == approx(values(volume)["noise_hu"], rel=0.1)


@pytest.mark.parametrize(
    "folder", ["ct/one-scanner", "ct/phantoms/modulated", "ct/head", "ct/abdomen", "mr/acr", "mr/accelerated"]
)
def test_no_sound_series_is_accused(data, folder):
    scans = [scan_of(found.volume) for found in read(data / folder) if found.volume]
    assert scans
    for scan in scans:
        scan.check_values()
        assert (scan.survey.ruined, scan.survey.warnings) == ({}, [])


def test_every_output_names_the_worst_slices_as_the_files_do(data, tmp_path):
    images = [pydicom.dcmread(path) for path in (data / "ct/chest/lidc-0002").iterdir()]
    images.sort(key=lambda image: image.ImagePositionPatient[2])
    for index, image in enumerate(images):
        if index in (3, 4, 5, 6):
            image.PixelData = ndimage.uniform_filter1d(image.pixel_array, 15, axis=1).tobytes()
        image.save_as(tmp_path / f"{index}.dcm")
    [report] = reconiq.score(tmp_path)

    shown = [(int(image.InstanceNumber), float(image.SliceLocation)) for image in images[3:7]]
    worst = sorted(report.to_json()["worst"], key=lambda each: each["slice"])
    assert sorted(report.worst_slices) == [each["slice"] for each in worst] == [3, 4, 5, 6]
    assert [(each["instance_number"], each["position_mm"]) for each in worst] == shown
    assert {each["reason"] for each in worst} == {ruined.SMEARED}

    console, page = Console(record=True, width=1000), ReportPage()
    print_reports([report], console)
    page.add(report, read_volume(tmp_path))
    brief = Report.from_json(json.loads(json.dumps(report.to_json())))
    for text in (console.export_text(), page.html(), report_row(brief)["worst"], " ".join(remarks(report))):
        assert all(f"image {number} at {round(mm, 2):g} mm" in text for number, mm in shown)
        assert ruined.SMEARED in text
    assert Report.from_json(json.loads(json.dumps(report.to_json(evidence=True)))) == report
    assert report_from_proto(report_to_proto(report)).evidence == report.evidence


def test_a_report_without_labels_counts_its_slices_from_one():
    stored = Report(evidence=Evidence(worst_slices=[54])).to_json()
    del stored["worst"]
    assert report_row(Report.from_json(stored))["worst"] == "slice 55"


@pytest.mark.parametrize(
    ("numbers", "frames", "axis", "tick"),
    [
        ([90, 80, 70], [None] * 3, "image", "85"),
        ([1, 1, 1], [20, 30, 40], "frame", "35"),
        ([1, 9, 2], [None] * 3, "table position, mm", "-105"),
    ],
)
def test_a_profile_is_drawn_against_what_the_pacs_shows(numbers, frames, axis, tick):
    labels = list(map(SliceLabel, range(3), numbers, frames, [-120, -110, -100]))
    [(_, svg)] = figures(Evidence(profiles={"noise_hu": Curve([0, 1, 2], [10, 11, 12])}, labels=labels))
    assert f">{axis}<" in svg and f">{tick}<" in svg
