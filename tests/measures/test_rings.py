"""Rings and CT numbers. The rings are added to real scans, so their place and radius are known."""

from dataclasses import replace

import cv2
import numpy as np
import pydicom
import pytest
from pytest import approx

import reconiq
from benchmarks.rings import distances_mm, radii_in, with_ring
from reconiq.errors import Unmeasurable
from reconiq.measures.ct.ct_numbers import air_hu, fat_hu
from reconiq.measures.ct.rings.search import ring
from reconiq.measures.scans import scan_of
from reconiq.presentation.labels import format_artefact
from reconiq.reading import read_volume
from reconiq.report import Report
from reconiq.rpc.reports import report_from_proto, report_to_proto
from reconiq.rpc.volumes import volume_chunks, volume_from_header
from reconiq.volume import PADDING_HU, Modality, Spacing, Units, Volume


@pytest.fixture(scope="module")
def abdomen(data):
    volume = read_volume(data / "ct/abdomen")
    return replace(volume, slices=volume.voxels())


def array(hu, pixel_mm=0.8):
    hu = np.ascontiguousarray(hu, np.float32)
    return Volume(hu, *hu.shape[1:], Modality.CT, Units.HU, Spacing(3, pixel_mm, pixel_mm))


def body(*layers, seed=0):
    """Three noisy slices of concentric discs, each given as its radius in mm and its CT number."""
    radii_mm = 0.8 * np.hypot(*np.mgrid[-160:160, -160:160] + 0.5)
    hu = np.full(radii_mm.shape, -1000.0)
    for radius_mm, value in layers:
        hu += (value - hu) * np.clip((radius_mm - radii_mm) / 1.5 + 0.5, 0, 1)
    return array(hu + np.random.default_rng(seed).normal(0, 10, (3, *hu.shape)))


@pytest.mark.parametrize("name", ["007", "035", "036", "039", "055", "064"])
def test_the_centre_agrees_with_ges_private_record_however_the_patient_lies(data, name):
    header = pydicom.dcmread(path := data / f"ct/chest-slices/{name}.dcm", stop_before_pixels=True)
    right_mm, anterior_mm = map(float, header[0x00431031].value)  # of the image's middle, from the axis
    offset_mm = np.subtract(read_volume(path).rotation_centre, 255.5) * float(header.PixelSpacing[0])
    assert offset_mm == approx([anterior_mm, right_mm], abs=1)


def test_siemens_table_height_gives_the_centre_that_the_standard_attribute_states(data, tmp_path):
    image = pydicom.dcmread(path := data / "ct/phantoms/wire/000.dcm")
    del image.DataCollectionCenterPatient
    image.save_as(tmp_path / "without.dcm")
    stated = read_volume(path).rotation_centre
    assert stated[0] > 512  # It lies outside this small field of view.
    assert read_volume(tmp_path / "without.dcm").rotation_centre == approx(stated, abs=1)


@pytest.mark.parametrize("contrast_hu, share", [(20, 1), (-20, 1), (25, 0.5)])
def test_a_ring_is_named_and_marked_about_the_stated_centre(abdomen, contrast_hu, share):
    centre = abdomen.rotation_centre
    sighting = ring(scan_of(with_ring(abdomen, centre, 60, contrast_hu, share)))
    assert sighting.radii_mm == approx((60,), abs=0.6)
    assert sighting.slices == [*range(len(abdomen))]
    marked_mm = [np.hypot(site.row - centre[0], site.column - centre[1]) * 0.82 for site in sighting.marks]
    assert abs(np.subtract(marked_mm, 60)) == approx(4, abs=1.5)


@pytest.mark.parametrize("seed", range(4))
def test_a_ring_is_found_in_a_cropped_array_in_any_pose(abdomen, seed):
    rng = np.random.default_rng(seed)
    (top, left), radius_mm = rng.integers(40, 150, 2), rng.uniform(30, 80)
    hu = with_ring(abdomen, abdomen.rotation_centre, radius_mm, 20).slices
    posed = [np.rot90(each[:, top:, left:], seed, (1, 2)) for each in (hu, abdomen.slices)]
    ringed, clean = (radii_in(array(each, abdomen.spacing.row_mm)) for each in posed)
    assert (ringed, clean) == (approx((radius_mm,), abs=1), ())


def test_only_the_slices_with_the_ring_are_named(abdomen):
    hu = abdomen.voxels()
    hu[2] = with_ring(abdomen, abdomen.rotation_centre, 50, 30).slices[2]
    assert ring(scan_of(replace(abdomen, slices=hu))).slices == [2]


@pytest.mark.parametrize(
    "layers",
    [
        [(106, 120), (100, 0)],
        [(110, 40), (50, 60)],
        [(110, 40), (100, 900), (92, 30)],
        [(110, -100), (70, 50)],
    ],
    ids=["wall", "round organ", "skull", "fat round muscle"],
)
def test_a_concentric_edge_is_no_ring(layers):
    assert radii_in(volume := body(*layers)) == ()
    assert radii_in(with_ring(volume, (159.5, 159.5), 35, 15)) == approx((35,), abs=0.6)


def test_no_real_phantom_is_accused(data):
    folders = [each for each in (data / "ct/phantoms").glob("*/") if each.name not in ("thorax", "modulated")]
    assert {each.name: radii_in(read_volume(each)) for each in folders} == {each.name: () for each in folders}


def test_three_rings_are_reported_on_every_route_and_cannot_raise_the_perceptual_score(abdomen):
    ringed = abdomen
    for radius_mm in 30, 55, 90:
        ringed = with_ring(ringed, abdomen.rotation_centre, radius_mm, 25)
    [report] = reconiq.score(ringed)
    assert format_artefact(*report.artefacts, report.evidence).startswith(
        "ring at a radius of 30, 55, 90 mm in"
    )
    assert "ring" in report.unmeasured["perceptual"]
    assert Report.from_json(report.to_json()).artefacts == report.artefacts
    assert report_from_proto(report_to_proto(report)).artefacts == report.artefacts
    received = volume_from_header(next(volume_chunks(ringed)).header, ringed.slices)
    assert received.rotation_centre == abdomen.rotation_centre


@pytest.mark.parametrize("shift_hu", [0, 15, -20])
def test_air_and_fat_read_their_true_values_beside_padding_and_foam(shift_hu):
    volume = body((110, -104), (70, 50), (15, 300))
    hu = volume.slices + shift_hu
    hu[:, 300:] += 45
    hu[:, distances_mm(volume, (159.5, 159.5)) > 150] = PADDING_HU
    scan = scan_of(array(hu))
    assert air_hu(scan).measure.value == approx(-1000 + shift_hu, abs=1)
    assert fat_hu(scan).measure.value == approx(-104 + shift_hu, abs=1)


def test_clipped_or_masked_air_and_absent_fat_are_withheld():
    hu = body((110, 40)).slices
    for spoiled, reason in (hu.clip(-1000), "clipped"), (np.where(hu < -500, -1000, hu), "masked"):
        with pytest.raises(Unmeasurable, match=reason):
            air_hu(scan_of(array(spoiled)))
    with pytest.raises(Unmeasurable, match="fat"):
        fat_hu(scan_of(array(hu)))


@pytest.mark.parametrize("name", ["007", "010", "031", "038"])
def test_blurred_anatomy_is_no_ring(data, name):
    volume = read_volume(data / f"ct/chest-slices/{name}.dcm")
    blurred = cv2.GaussianBlur(volume.image(0).clip(-1024), (0, 0), 2)
    assert radii_in(replace(volume, slices=blurred[None])) == ()


@pytest.mark.parametrize("contrast_hu", [60, -100, 500])
def test_a_strong_ring_in_a_quiet_phantom_is_named(data, contrast_hu):
    water = replace(read_volume(data / "ct/phantoms/water-learned"), rotation_centre=None)
    assert radii_in(with_ring(water, (255.5, 255.5), 40, contrast_hu)) == approx([40], abs=1)
