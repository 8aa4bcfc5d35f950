"""Methods that clip, scale or work across slices are named for it, and are not accused of inventing structure."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import ndimage

import reconiq
from benchmarks.probe import smoothed
from reconiq.errors import InvalidInput
from reconiq.reading import read_volume


@pytest.fixture(scope="module")
def scan():
    """Fat round muscle with small bones, in three slices that show different anatomy."""
    down, across = np.ogrid[-112:112, -112:112]
    hu = np.full((3, 224, 224), -1000.0)
    for image, radius, row in zip(hu, (70, 85, 60), (-40, 0, 30), strict=True):
        image[np.hypot(down, across) < 105] = -100
        image[np.hypot(down, across) < radius] = 50
        for column in (-30, 30):
            image[np.hypot(down - row, across - column) < 7] = 900
    noise = np.random.default_rng(0).normal(0, 30, hu.shape)
    return read_volume(smoothed(hu + noise, 0.7), modality="CT", spacing=(3, 0.8, 0.8))


def probed(method, scan):
    return reconiq.probe(method, scan, reconiq.Task(5, -20), thresholds=False, lesions=20, f50_per_mm=0.4)


def windowed(hu):
    return hu.clip(-160, 240)


@pytest.mark.parametrize(
    "method", [windowed, lambda hu: smoothed(windowed(hu), 1), lambda hu: windowed(smoothed(hu, 1))]
)
def test_a_window_is_named_and_invents_nothing(scan, method):
    result = probed(method, scan)
    assert "below -160 HU and above 240 HU" in result.notes[0] and not result.structure.places


def test_structure_that_is_invented_within_the_window_is_still_found(scan):
    spot = 120 * (np.hypot(*np.ogrid[-112:112, -112:112]) < 4)
    places = probed(lambda hu: windowed(hu + spot), scan).structure.invented
    assert len(places) == 3 and all(abs(each.row - 112) + abs(each.column - 112) < 3 for each in places)


def test_a_brain_window_in_hu_is_not_taken_for_grey_levels(scan):
    assert "below 0 HU and above 80 HU" in probed(lambda hu: smoothed(hu, 1).clip(0, 80), scan).notes[0]
    for low, high in [(0, 80), (-160, 240), (-1024, 3071)]:
        with pytest.raises(InvalidInput, match="as a display's does"):
            probed(partial(np.interp, xp=(low, high), fp=(0, 255)), scan)


def test_a_change_of_scale_is_named_and_a_blur_or_an_offset_is_not(scan):
    assert "soft tissue by 2," in probed(lambda hu: 2 * hu, scan).notes[0]
    (halved,) = probed(lambda hu: hu.clip(-1000) / 2, scan).notes
    assert "soft tissue by 0.5," in halved
    assert probed(lambda hu: smoothed(hu, 3) + 1024, scan).notes == []


def test_mixing_slices_is_named_only_where_they_lie_far_apart(scan):
    def across_slices(hu):
        return ndimage.gaussian_filter(hu, 0.6)

    scattered = replace(scan, positions_mm=(0, 40, 90))
    assert "mixes neighbouring slices" in probed(across_slices, scattered).notes[0]
    assert "mixes" not in str(probed(across_slices, scan)) + str(
        probed(lambda hu: smoothed(hu, 2), scattered)
    )
