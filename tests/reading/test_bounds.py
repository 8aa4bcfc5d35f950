"""Small versions of the cases in benchmarks/bounds.py. Memory is counted by tracemalloc, so load does not matter."""

import threading
import time
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import nibabel
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from reconiq.errors import DamagedSlice, LimitExceeded
from reconiq.reading import Blob, Limits, read, read_volume, routing
from reconiq.reading.dicom import parser, pixels
from reconiq.reading.dicom.header import named_in
from reconiq.reading.grids import slices
from reconiq.reading.limits import MIB
from tests.reading import large
from tests.reading.forms import blobs, enhanced, refusal, series


@contextmanager
def within(peak_bytes, kept_bytes=None):
    tracemalloc.start()
    try:
        yield
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < peak_bytes and kept < (kept_bytes or peak_bytes)


@pytest.mark.parametrize("kind", ["nested", "many_names", "long_name", "long_value"])
def test_a_large_header_is_held_about_once_and_then_let_go(kind):
    blob = Blob.of(large.HEADERS[kind](4 * MIB))
    read_volume(Blob.of(large.HEADERS[kind](1000)))  # loads what is imported late
    with within(6 * MIB, kept_bytes=MIB):
        volume = read_volume(blob)
        with suppress(LimitExceeded):
            named_in(blob, blob.read(0, 2**14), Limits(), frozenset({0x00101001}))
    assert volume.shape == (1, 64, 64)


def test_many_senders_of_large_headers_take_the_memory_of_few():
    data, together = large.long_value(16 * MIB), threading.Barrier(6)

    def slowly(offset, length):
        part = data[offset : offset + length]
        time.sleep(0.02)  # This lets the other senders read too.
        return part

    blob = Blob("", len(data), slowly)

    def receive(_):
        together.wait()
        return routing(blob).modality

    with within(48 * MIB), ThreadPoolExecutor(6) as pool:
        assert set(pool.map(receive, range(6))) == {"CT"}


def test_a_header_of_endless_private_blocks_is_refused(monkeypatch):
    monkeypatch.setattr(parser, "_MOST_CREATORS", 100)
    assert "100 private blocks" in refusal(
        Blob.of(large.image_with(large.element(0x70050010, b"LO", b"X") * 101))
    )


def test_a_series_past_a_limit_is_refused_whole_and_alone():
    long, short = blobs(series()), blobs(series(SeriesInstanceUID="1.2.3.99")[:3])
    refused, kept = read([*long, *short], limits=Limits(images=4))
    assert "series holds more than the limit of 4 images" in refused.report.reason
    assert refused.report.series_uid and len(kept.volume) == 3
    assert "upload holds more" in refusal((*short, *long), limits=Limits(images=8, count_together=True))


def test_frames_that_each_have_their_own_settings_are_limited():
    assert len(read_volume(Blob.of(large.enhanced_mr(30)), limits=Limits(settings=20))) == 30
    varied = Blob.of(large.enhanced_mr(30, own_echo_times=True))
    assert "differ in their settings" in refusal(varied, limits=Limits(settings=20))


@pytest.mark.parametrize(
    ("frame", "fragments", "reason"),
    [(bytes(2**21), 1, "far larger"), (bytes(400), 200, "fewer frames")],
    ids=["bytes", "fragments"],
)
def test_a_frame_of_too_many_bytes_or_fragments_is_not_read(monkeypatch, frame, fragments, reason):
    monkeypatch.setattr(pixels, "_MOST_FRAGMENTS", 100)
    image = enhanced(series()[:2])
    image.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
    image.PixelData = encapsulate([b"\xff\x4f\xff\x51" + frame] * 2, fragments, has_bot=False)
    image["PixelData"].is_undefined_length = True
    with pytest.raises(DamagedSlice, match=reason):
        read_volume(blobs([image])).image(0)


@pytest.mark.parametrize("order", [(2, 0, 1), (0, 2, 1)])
def test_a_volume_stored_across_its_slices_is_never_held_whole(tmp_path, monkeypatch, order):
    monkeypatch.setattr(slices, "_SLAB_BYTES", MIB)
    monkeypatch.setattr("reconiq.reading.packed._IN_MEMORY", MIB)
    voxels = np.random.default_rng(0).integers(0, 900, (300, 290, 80), np.int16)
    affine = np.diag([1.0, 1, 3, 1])
    nibabel.save(nibabel.Nifti1Image(voxels, affine), tmp_path / "plain.nii")
    nibabel.save(
        nibabel.Nifti1Image(voxels.transpose(order), affine[:, [*order, 3]]), tmp_path / "across.nii"
    )
    expected = read_volume(tmp_path / "plain.nii", modality="MR").voxels()
    with within(voxels.nbytes / 2):
        across = read_volume(tmp_path / "across.nii", modality="MR")
        assert all(np.array_equal(across.image(index), image) for index, image in enumerate(expected))


def test_the_listing_of_a_zip_of_too_many_files_is_not_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "many.zip", "w") as archive:
        for number in range(400):
            archive.writestr(f"{number:060000}", b"")
    with within(30 * MIB):  # Python sets aside 23 MiB to read into, which is never touched.
        assert "limit of 100 files" in refusal(tmp_path / "many.zip", limits=Limits(zip_members=100))
