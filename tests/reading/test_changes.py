"""Headers are read first and pixels later. What changes in between must not be scored as if it had not."""

import os
import shutil

import numpy as np
import pydicom
import pytest

from reconiq.errors import DamagedSlice
from reconiq.reading import read, read_volume
from reconiq.scoring.api import default_scorer, score_found
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series

HEADER = "NDims = 3\nDimSize = 8 8 2\nElementType = MET_SHORT\nElementDataFile = voxels.raw\n"


@pytest.fixture
def series(tmp_path):
    paths = write_series(chest_volume(slices=3, pixels=128), tmp_path / "series")
    for path in paths:
        os.utime(path, (1e9, 1e9))  # so that a rewrite shows however coarse the clock
    return paths


@pytest.mark.parametrize("change", [{"RescaleIntercept": "-7"}, {"ImageComments": "x" * 600}])
def test_a_series_that_is_rewritten_after_its_headers_were_read_fails(series, change):
    (found,) = read(series)
    for path in series:
        image = pydicom.dcmread(path)
        image.update(change)
        image.save_as(path)
    report = score_found(found, default_scorer())
    assert report.status == "failed" and "the file changed while it was being read" in report.reason


def test_one_replaced_file_of_the_same_size_is_left_out(series):
    (found,) = read(series)
    series[1].write_bytes(series[1].read_bytes()[:-1000] + bytes(1000))
    report = score_found(found, default_scorer())
    assert report.slices == 2
    assert "image 2 at 2.5 mm: the file changed" in " ".join(report.warnings)


def test_a_rewritten_zip_is_not_read_under_its_old_listing(series, tmp_path):
    archive = shutil.make_archive(tmp_path / "export", "zip", series[0].parent)
    volume = read_volume(archive)
    series[0].unlink()
    shutil.make_archive(tmp_path / "export", "zip", series[0].parent)
    with pytest.raises(DamagedSlice, match="changed"):
        volume.image(1)


@pytest.mark.parametrize("source", ["scans", "./scans/", "scans/a.mhd", "."])
def test_relative_paths_start_from_the_folder_of_the_call(source, tmp_path, monkeypatch):
    for value in 1, 2:
        (folder := tmp_path / str(value) / "scans").mkdir(parents=True)
        (folder / "a.mhd").write_text(HEADER)
        np.full((2, 8, 8), value, "<i2").tofile(folder / "voxels.raw")
    monkeypatch.chdir(tmp_path / "1")
    lazy = read(source, modality="MR")
    monkeypatch.chdir(tmp_path / "2")
    (found,) = lazy
    assert (found.volume.voxels() == 1).all()
    assert found.source == ("./scans/a.mhd" if source.startswith(".") else "scans/a.mhd")
