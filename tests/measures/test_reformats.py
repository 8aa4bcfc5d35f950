"""The noise of reformats, against the known noise of the volume that they were cut from."""

import functools

import numpy as np
import pytest
from pytest import approx
from scipy import ndimage

from reconiq.reading import read_volume
from reconiq.volume import Modality, Plane, Spacing, Units, Volume
from tests.measures.scans import coloured_noise, report_of

PIXEL_MM = 0.8


def ramp(f):
    return f * np.exp(-((f / 0.25) ** 2) / 2)


@functools.cache
def cylinder(thickness_mm):
    """200 mm of water, and tomographic noise that is independent from slice to slice."""
    shape = (round(160 / thickness_mm), 288, 288)
    disc = np.hypot(*np.ogrid[-143.5:144, -143.5:144]) * PIXEL_MM < 100
    noise = coloured_noise(shape, (PIXEL_MM, PIXEL_MM), ramp, seed=1)
    return np.broadcast_to(1000.0 * disc - 1000, shape), 20 * noise / noise.std()


def cut(voxels, thickness_mm, tilt_deg, turn_deg):
    """Six planes by linear interpolation: tilted from coronal towards axial, and then turned in their plane."""
    depth, down, across = np.meshgrid(*(np.arange(n) - n / 2 for n in (6, 160, 160)), indexing="ij")
    tilt, turn = np.radians([tilt_deg, turn_deg])
    down, across = (down * np.cos(turn) - across * np.sin(turn), down * np.sin(turn) + across * np.cos(turn))
    z = down * np.cos(tilt) * PIXEL_MM / thickness_mm + len(voxels) / 2
    y = 12.3 * depth + down * np.sin(tilt) + 144
    return ndimage.map_coordinates(voxels, [z, y, across + 144], order=1, mode="mirror")


def reformat(voxels, plane, row_mm=PIXEL_MM, column_mm=PIXEL_MM):
    spacing = Spacing(10, row_mm, column_mm)
    return Volume(np.rint(voxels), *voxels.shape[1:], Modality.CT, Units.HU, spacing, 1, plane=plane)


@pytest.mark.parametrize("thickness_mm", [1, 2.5, 5])
@pytest.mark.parametrize(
    ("plane", "angles"), [(Plane.CORONAL, (0, 0)), (Plane.OBLIQUE, (45, 0)), (Plane.OBLIQUE, (20, 40))]
)
def test_a_reformat_gets_the_noise_that_it_holds(thickness_mm, plane, angles):
    water, noise = (cut(each, thickness_mm, *angles) for each in cylinder(thickness_mm))
    report = report_of(reformat(water + noise, plane))
    assert report.measures["noise_hu"].value == approx(noise.std(), rel=0.1)
    assert set(report.measures) == {"noise_hu"} and not report.evidence.curves
    assert "axial" in report.unmeasured["dprime"]


@pytest.mark.parametrize(("plane", "axes"), [(Plane.CORONAL, (1, 0, 2)), (Plane.SAGITTAL, (2, 0, 1))])
@pytest.mark.long
def test_reformats_of_a_real_phantom_agree_with_its_axial_slices(data, plane, axes):
    """These cuts are not interpolated, so they hold the very same noise as the axial slices."""
    volume = read_volume(data / "ct/phantoms/thorax")
    cuts = volume.voxels().transpose(axes)[140:380:15]
    found = report_of(reformat(cuts, plane, volume.spacing.slice_mm, volume.spacing.row_mm))
    assert found.measures["noise_hu"].value == approx(report_of(volume).measures["noise_hu"].value, rel=0.1)
