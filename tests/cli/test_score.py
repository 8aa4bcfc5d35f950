import csv
import json
import os

import pytest
from typer.testing import CliRunner

from reconiq.cli.score import app
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series
from tests.pacs.sending import images
from tests.programs import reconiq


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    write_series(chest_volume(slices=4, pixels=256), folder)
    return folder


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def test_json_csv_and_html_tell_the_same(series, tmp_path):
    report = json.loads(run(series, "--json").stdout)
    (row,) = csv.DictReader(run(series, "--csv", "--html", tmp_path / "report.html").stdout.splitlines())
    dprime = report["measures"]["dprime"]["value"]
    assert (report["source"], report["status"], report["slices"]) == (str(series), "scored", 4)
    assert float(row["dprime"]) == dprime
    assert f">{dprime:.2f}<" in (tmp_path / "report.html").read_text()


def test_twice_the_contrast_is_twice_as_detectable(series):
    plain, strong = (json.loads(run(series, "--json", "--contrast-hu", hu).stdout) for hu in (20, 40))
    assert strong["measures"]["dprime"]["value"] == pytest.approx(2 * plain["measures"]["dprime"]["value"])


def test_exit_codes(series, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("not an image")
    assert run(series, notes).exit_code == 0
    assert run(notes).exit_code == 1
    missing = run(series, tmp_path / "missing")
    assert missing.exit_code == 1 and "1 scored, 1 failed" in missing.stdout
    for wrong in (["--spacing", "wide"], ["--modality", "PET"], ["--json", "--csv"], ["--html", notes]):
        assert run(series, *wrong).exit_code == 2


def test_scoring_imports_no_heavy_library(series):
    done = reconiq("score", series, "--json", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rsplit("|", 1)[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "numpy" in imported
    assert not imported & {"scipy", "pydicom", "nibabel", "grpc", "sqlalchemy", "jinja2"}


def test_series_in_one_folder_are_told_apart_and_no_typed_name_is_written(tmp_path):
    tags = {"PatientName": "Nordvik^Ann", "ProtocolName": "Chest Nordvik", "CTDIvol": 7.5}
    for number, kernel in enumerate(["B30f", "B70f", "B70f"]):
        for index, image in enumerate(images(2, pixels=256, ConvolutionKernel=kernel, **tags)):
            image.save_as(tmp_path / f"{number}-{index}.dcm", enforce_file_format=True)
    text = run(tmp_path).stdout
    assert len({line for line in text.splitlines() if "2 slices" in line}) == 3 and "reference" not in text
    rows = list(csv.DictReader(run(tmp_path, "--csv").stdout.splitlines()))
    assert sorted(row["kernel"] for row in rows) == ["B30f", "B70f", "B70f"]
    made = {(row["scanner"], row["protocol"], row["ctdivol_mgy"]) for row in rows}
    assert made == {("CT1", "Chest [removed]", "7.5")}
