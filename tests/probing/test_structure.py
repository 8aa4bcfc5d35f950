"""Invented and removed structure, where the truth is what was planted."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from benchmarks import sfrc
from reconiq.errors import Unmeasurable
from reconiq.probing.structure import PICTURED, Change, find_structure
from reconiq.reading import read_volume
from reconiq.volume import Modality

ROWS, COLUMNS = np.indices((128, 128))


def disc(row, column, radius):
    return ndimage.gaussian_filter(1.0 * (np.hypot(ROWS - row, COLUMNS - column) < radius), 0.7)


BODY = -1000 + 1040 * disc(64, 64, 56) + 600 * disc(90, 64, 9) - 800 * disc(64, 34, 12)
SCAN = (BODY + np.random.default_rng(0).normal(0, 15, (3, 128, 128))).astype("f4")


def found(before, after, modality=Modality.CT):
    return find_structure(np.float32(before), np.rint(after).astype("f4"), modality=modality, pixel_mm=0.8)


@settings(max_examples=12)
@given(st.tuples(*[st.floats(0, 2.5)] * 3), st.floats(-1.5, 1), st.floats(0.5, 30), st.floats(-1, 1))
def test_no_linear_filter_is_accused(sds, blend, gain, shift):
    filtered = SCAN + blend * (ndimage.gaussian_filter(SCAN, sds) - SCAN)
    result = found(SCAN, gain * ndimage.shift(filtered, (0, shift, 0), order=1, mode="nearest") + 100)
    assert (result.places, result.slices) == ((), 3)


@settings(max_examples=12)
@given(st.integers(30, 60), st.integers(64, 88), st.floats(3, 6), st.sampled_from([-40, 40]), st.booleans())
def test_a_planted_spot_is_found_named_and_measured(row, column, radius, contrast, is_erased):
    spot = np.zeros_like(SCAN)
    spot[1] = contrast * disc(row, column, radius)
    output = ndimage.gaussian_filter(SCAN, (0, 0.7, 0.7))
    [place] = (found(SCAN + spot, output) if is_erased else found(SCAN, output + spot)).places
    assert place.change is (Change.REMOVED if is_erased else Change.INVENTED)
    assert place.slice == 1 and np.hypot(place.row - row, place.column - column) <= 3
    assert place.contrast == pytest.approx(-contrast if is_erased else contrast, rel=0.3)
    assert place.size_mm == pytest.approx(2 * radius * 0.8, rel=0.4)


def test_only_the_worst_places_keep_pictures():
    spots = sum((30 + 10 * k) * disc(40, 45 + 20 * k, 3) for k in range(3))
    result = found(SCAN, SCAN + spots)
    assert sorted(place.column for place in result.invented) == [45] * 3 + [65] * 3 + [85] * 3
    assert result.places[0].column == 85 and (np.diff([place.score for place in result.places]) <= 0).all()
    assert [place.pictures is not None for place in result.places] == [k < PICTURED for k in range(9)]


def test_air_is_not_cleared():
    with pytest.raises(Unmeasurable, match="no slice holds enough anatomy"):
        found(SCAN.clip(None, -900), SCAN)


@pytest.mark.parametrize(
    ("path", "modality", "site", "contrast"),
    [("ct/abdomen", Modality.CT, (230, 150), 30), ("mr/spine/0001/1.png", Modality.MR, (230, 130), 30)],
)
def test_a_denoiser_on_a_real_scan_is_accused_only_of_what_was_planted(data, path, modality, site, contrast):
    volume = read_volume(data / path, modality=modality)
    image = volume.image(len(volume) // 2)
    output = cv2.bilateralFilter(image, 7, 15, 1.5)
    assert not found(image[None], output[None], modality).places
    output += contrast * (np.hypot(*(np.indices(image.shape) - np.reshape(site, (2, 1, 1)))) < 4)
    [place] = found(image[None], output[None], modality).invented
    assert (place.row, place.column) == pytest.approx(site, abs=2)


def test_sfrc_crosses_where_the_images_stop_agreeing():
    first, second = np.fft.fft2(np.random.default_rng(0).normal(0, 100, (2, 256, 256)))
    is_shared = np.hypot(*np.meshgrid(*[np.fft.fftfreq(256)] * 2)) < 0.2
    reference, output = np.fft.ifft2([first, np.where(is_shared, first, second)]).real
    assert np.median(sfrc.crossings(reference, output, "CT", 0.5)) == pytest.approx(0.2 / 0.5, rel=0.05)
    assert np.isinf(sfrc.crossings(reference, reference, "CT", 0.5)).all()
