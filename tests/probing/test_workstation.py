"""`reconiq probe` with a stand-in for a vendor's workstation, which reads and writes DICOM with pydicom."""

import json
import shutil
import subprocess
import uuid
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from pydicom.uid import generate_uid
from scipy import ndimage
from typer.testing import CliRunner

import reconiq
from reconiq.cli.probe import app
from reconiq.demo.head import head_volume
from reconiq.errors import InvalidInput
from reconiq.pacs.series import score_series
from reconiq.probing.api import run_on
from reconiq.probing.kit import Kit, Options
from reconiq.probing.returned import judge_returned
from reconiq.probing.subjects import subjects_of
from reconiq.reading import read_volume
from reconiq.report import Status, Task
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series
from reconiq.volume import Acquisition, Plane
from tests.programs import program

PLAIN, SMALL, LARGE = "scan1-plain", "scan1-4mm-m40-a", "scan1-6mm-m40-a"
OPTIONS = ["--task", "4:-40", "--task", "6,0:−40", "--lesions", "20", "--no-thresholds"]


def blur(images):
    return ndimage.gaussian_filter(images, (0, 1, 1))


def invoke(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def series_in(folder):
    return [pydicom.dcmread(path) for path in sorted(folder.iterdir())]


def process(kit, out, method=blur, *, but=None, swap=None, **tags):
    """Nothing but the position is left to say where an output came from. `but` gives some series another method."""
    out.mkdir(exist_ok=True)
    for number, folder in enumerate(sorted((kit / "dicom").iterdir())):
        if (own := (but or {}).get(folder.name, method)) is None:
            continue
        source = folder.with_name((swap or {}).get(folder.name, folder.name))
        output = own(np.stack([image.pixel_array for image in series_in(source)]).astype("f4"))
        fresh = {"SeriesInstanceUID": generate_uid(), "SeriesDescription": "AI", "ImageType": ["DERIVED"]}
        for image, values in zip(series_in(folder), output, strict=True):
            image.update(
                fresh | {"SOPInstanceUID": generate_uid(), "InstanceNumber": -image.InstanceNumber} | tags
            )
            if image.Modality == "CT":
                image.RescaleSlope, image.RescaleIntercept = 0.25, -1500
            stored = (values + 1500) * 4 if image.Modality == "CT" else values * (1 + number / 3)
            image.Rows, image.Columns = values.shape
            image.PixelData = np.rint(stored).astype("<i2").tobytes()
            image.save_as(out / uuid.uuid4().hex)
    return out


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workstation")
    person = {
        "PatientName": "Secret^Name",
        "PatientID": "Secret1",
        "SeriesDescription": "Secret",
        "StationName": "Secret",
    }
    write_series(chest_volume(slices=3, pixels=256), folder / "scans", **person)
    assert "Wrote" in invoke("write", folder / "scans", "--to", folder / "kit", *OPTIONS).output
    return folder


@pytest.fixture(scope="module")
def kit(folder):
    return Kit.open(folder / "kit")


def test_the_copies_are_valid_and_share_no_identity_with_the_scan(folder):
    real = series_in(folder / "scans")[0]
    for path in (folder / "kit").rglob("*.*"):
        content = path.read_bytes()
        assert not any(
            each.encode() in content for each in ("Secret", real.StudyInstanceUID, real.SeriesInstanceUID)
        )
    image = series_in(folder / "kit/dicom" / SMALL)[0]
    assert (
        image.ImageType[:2] == ["DERIVED", "SECONDARY"] and image.ConvolutionKernel == real.ConvolutionKernel
    )
    assert "NOT FOR DIAGNOSIS" in str(image.PatientName) and "ALTERED" in image.SeriesDescription
    checked = subprocess.run([program("dciodvfy"), image.filename], capture_output=True, text=True)
    assert "CTImage" in checked.stderr and "Error" not in checked.stderr


@pytest.mark.parametrize("left", ["ImageType", "PatientID", "SeriesDescription"])
def test_the_node_skips_a_series_with_any_one_mark(folder, tmp_path, left):
    real, image = series_in(folder / "scans")[0], series_in(folder / "kit/dicom" / SMALL)[0]
    image.update(
        {name: real[name].value for name in {"ImageType", "PatientID", "SeriesDescription"} - {left}}
    )
    image.save_as(tmp_path / "1.dcm")
    [stack] = score_series(image.SeriesInstanceUID, [tmp_path / "1.dcm"], scorer=None, holdings=None).stacks
    assert (
        stack.report.status is Status.SKIPPED
        and "from `reconiq probe`, which may hold" in stack.report.reason
    )
    assert stack.acquisition == Acquisition()


def test_outputs_read_back_give_what_the_function_gives(folder, tmp_path):
    def inventor(images):
        return blur(images) + 90 * (np.hypot(*np.ogrid[-128:128, -128:128]) < 4)

    shutil.copytree(
        folder / "kit/dicom", tmp_path / "a"
    )  # An export of the whole study holds the inputs too.
    archive = shutil.make_archive(tmp_path / "b", "zip", process(folder / "kit", tmp_path / "b", inventor))
    outputs = process(folder / "kit", tmp_path / "a"), f"<i>B={archive}"
    method = "--method", f"{__name__}:blur"
    done = invoke("read", folder / "kit", *outputs, *method, "--json", "--html", tmp_path / "report.html")
    methods = {each["name"]: each for each in json.loads(done.stdout)["methods"]}
    for ours, theirs in zip(methods["a"]["tasks"], methods["blur"]["tasks"], strict=True):
        for figure in ("contrast_kept", "dprime_after"):
            assert ours[figure] == pytest.approx(theirs[figure], rel=0.01)
    assert [methods[name]["structure"]["invented"] for name in ("a", "<i>B")] == [0, 3]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;i&gt;B: structure invented" in page and "<i>B" not in page and "Secret" not in page
    assert page.count('alt="Change"') == 3 and "://" not in page


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"but": {SMALL: None}}, f"3 of the .* images are missing, from {SMALL}"),
        ({"but": {SMALL: lambda images: images}}, f"{SMALL} was not processed as {PLAIN} was"),
        ({"swap": {SMALL: LARGE}}, f"position of {SMALL} holds the lesions of {LARGE}"),
        ({"swap": {SMALL: PLAIN, PLAIN: SMALL}}, "inverted"),
        ({"method": lambda images: images[:, ::2, ::2]}, "came back as 128 × 128 pixels"),
        ({"method": lambda images: images[:, :, ::-1]}, "mirrored"),
        ({"ImagePositionPatient": None, "SliceLocation": None}, "lost their Image Position"),
    ],
)
def test_a_mix_up_is_named(folder, kit, tmp_path, how, message):
    with pytest.raises(InvalidInput, match=f"^vendor.*{message}"):
        judge_returned(kit, "vendor", process(folder / "kit", tmp_path, **how))


def test_the_wrong_folder_is_named(folder, kit, tmp_path):
    process(folder / "kit", process(folder / "kit", tmp_path), lambda images: blur(blur(images)))
    wrong = {
        tmp_path: "2 different outputs",
        folder / "kit": "not been processed",
        folder / "scans": "other scans",
    }
    for source, message in wrong.items():
        with pytest.raises(InvalidInput, match=message):
            judge_returned(kit, "vendor", source)


def test_a_kit_is_never_overwritten_and_a_changed_one_is_refused(folder, kit, tmp_path):
    with pytest.raises(InvalidInput, match="not empty"):
        Kit.write(kit.trial.subjects, folder / "kit", Options(), [])
    shutil.copytree(folder / "kit", tmp_path / "kit")
    min((tmp_path / "kit/dicom" / PLAIN).iterdir()).unlink()
    with pytest.raises(InvalidInput, match="have been changed"):
        Kit.open(tmp_path / "kit")


@pytest.mark.parametrize("plane", [Plane.SAGITTAL, Plane.CORONAL])
def test_mr_keeps_its_plane_and_may_come_back_on_a_scale_for_each_series(tmp_path, plane):
    head = replace(head_volume(slices=2, noise=0.03, seed=0, acquisition=Acquisition()), plane=plane)
    options = Options(tasks=[Task(4, -20)], lesions=20, thresholds=False)
    kit = Kit.write(subjects_of(head)[0], tmp_path / "kit", options, [])
    written = read_volume(tmp_path / "kit/dicom" / PLAIN)
    assert written.plane is plane and np.corrcoef(written.voxels().flat, head.voxels().flat)[0, 1] > 0.9999
    [returned] = judge_returned(kit, "vendor", process(tmp_path / "kit", tmp_path / "out")).tasks
    direct = run_on(kit.trial, "blur", blur)
    assert returned.contrast_kept.value == pytest.approx(direct.tasks[0].contrast_kept.value, rel=0.02)
    assert "4&nbsp;mm, −20&nbsp;%" in reconiq.probe_html(direct)


def test_run_takes_a_file_and_keeps_its_printing_out_of_the_json(folder, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(folder)  # This has the path restored afterwards.
    (tmp_path / "halving.py").write_text(
        "print('loaded')\ndef half(x):\n    print('called')\n    return x / 2"
    )
    done = invoke("run", folder / "scans", "--method", f"{tmp_path}/halving.py:half", "--json", *OPTIONS)
    [method] = [each for each in json.loads(done.stdout)["methods"] if each["name"] == "half"]
    assert method["tasks"][0]["contrast_kept"]["value"] == pytest.approx(0.5, abs=0.01)
    with pytest.raises(InvalidInput, match="halving:whole cannot be imported"):
        invoke("run", folder / "scans", "--method", "halving:whole")
