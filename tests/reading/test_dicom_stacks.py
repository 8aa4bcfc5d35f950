import copy
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pydicom import uid

from reconiq.reading import read
from reconiq.volume import Modality, Plane, Spacing
from tests.reading.forms import SPACING, blobs, encoded, phantom, refusal, series, volume, volumes

HU, LATER = phantom(), phantom(seed=1)


def placed(images, z_mm):
    for image, z in zip(images, z_mm, strict=True):
        image.ImagePositionPatient = [0, 0, round(z, 6)]
    return images


@given(st.permutations(range(6)), st.booleans(), st.sampled_from([1, -1]), st.sampled_from([1, -1]))
def test_any_patient_position_and_file_order_give_one_volume(order, transposed, down, across):
    stored, cosines, pixel_mm = HU[:, ::down, ::across], [across, 0, 0, 0, down, 0], [0.7, 0.9]
    if transposed:
        stored, cosines, pixel_mm = stored.swapaxes(1, 2), cosines[3:] + cosines[:3], pixel_mm[::-1]
    images = series(stored, ImageOrientationPatient=cosines, PixelSpacing=pixel_mm)
    for image, number in zip(images, order, strict=True):
        image.InstanceNumber = number
    found = volume([images[index] for index in order])
    assert_array_equal(found.voxels(), HU)
    assert (found.shape, found.spacing, found.plane, found.warnings) == (HU.shape, SPACING, Plane.AXIAL, ())


def test_a_tilted_gantry_is_axial_and_its_slices_closer():
    cosine, sine = round(math.cos(0.4), 6), round(math.sin(0.4), 6)
    found = volume(series(ImageOrientationPatient=[1, 0, 0, 0, cosine, -sine]))
    assert (found.plane, found.spacing.slice_mm) == (Plane.AXIAL, pytest.approx(2 * cosine, abs=1e-5))


@pytest.mark.parametrize(("step_mm", "decimals"), [(0.625, 1), (1.25, 0), (0.625, 0)])
def test_rounded_positions_are_not_gaps(step_mm, decimals):
    images = placed(series(phantom(33), SliceThickness=step_mm), np.round(np.arange(33) * step_mm, decimals))
    found = volume(images)
    assert (found.spacing.slice_mm, found.warnings) == (pytest.approx(step_mm, rel=0.01), ())
    assert_array_equal(found.voxels(), phantom(33))


@pytest.mark.parametrize("z_mm", [[0, 2, 4, 8, 10, 12], [0, 1, 2, 4, 5, 6], [0, 2, 4, 50, 52, 54]])
def test_a_gap_is_reported_and_leaves_the_spacing_alone(z_mm):
    found = volume(placed(series(SliceThickness=z_mm[1]), z_mm))
    assert found.spacing.slice_mm == z_mm[1] and "missing" in found.warnings[0]


def test_jitter_and_blank_tags_do_not_split_a_stack():
    images = series(ConvolutionKernel="B30f", KVP=120)
    images[0].PixelSpacing = images[1].SliceThickness = images[2].ConvolutionKernel = None
    images[3].ImageOrientationPatient = [1, 0.0001, 0, -0.0001, 1, 0]
    images[4].ImageOrientationPatient = None
    for index, image in enumerate(images):
        image.AcquisitionNumber = index // 2
    found = volume(images)
    assert_array_equal(found.voxels(), HU)
    assert (found.spacing, found.thickness_mm, found.acquisition.kernel) == (SPACING, 2.5, "B30f")


@pytest.mark.parametrize(
    ("first", "second", "shift_mm"),
    [
        ({"AcquisitionNumber": 1}, {"AcquisitionNumber": 2}, 0),
        ({"AcquisitionNumber": 1}, {"AcquisitionNumber": 2}, 0.7),
        ({"AcquisitionNumber": 1}, {"AcquisitionNumber": 2}, 6),
        ({}, {"AcquisitionTime": "120045"}, 0),
        ({}, {"AcquisitionTime": "120045"}, 0.7),
        ({}, {}, 0),
        ({"ConvolutionKernel": "B30f"}, {"ConvolutionKernel": "B70f"}, 0),
        ({"KVP": 80}, {"KVP": 140}, 0),
        ({"modality": Modality.MR, "EchoTime": 10}, {"modality": Modality.MR, "EchoTime": 90}, 0),
    ],
)
def test_passes_under_one_uid_are_kept_apart(first, second, shift_mm):
    later = placed(series(LATER, **second), np.arange(6) * 2 + shift_mm)
    for image in later:
        image.InstanceNumber += 6
    found = list(read(blobs(later + series(**first))))
    assert len({each.stack for each in found}) == 2
    assert_array_equal([each.volume.voxels() for each in found], [HU, LATER])


def test_axial_steps_that_share_an_end_are_one_stack():
    images = placed(series(phantom(12)), [0, 2, 4, 6, 6, 8, 10, 12, 12, 14, 16, 18])
    for index, image in enumerate(images):
        image.AcquisitionNumber = index // 4
    found = volume(images)
    assert len(found) == 10 and "2 slices that repeat" in found.warnings[0]


def test_copies_count_once_under_any_uid():
    images, twins = series(), series()
    same_uid = copy.deepcopy(images)
    for image in same_uid:
        image.SOPInstanceUID = "1.2.9"
    assert_array_equal(volume(images + images[::2] + twins).voxels(), HU)
    assert_array_equal(volume(same_uid).voxels(), HU)


def test_series_in_one_folder_stay_apart():
    assert len(volumes(series() + series(LATER, SeriesInstanceUID=uid.generate_uid()))) == 2


def test_a_damaged_file_costs_only_its_slice():
    files = [encoded(image) for image in series()]
    files[2] = files[2][:-100]
    found = volume(files)
    assert_array_equal(found.voxels(), np.delete(HU, 2, 0))
    assert "cut short" in found.warnings[0]
    assert refusal(files[2:3]).startswith("failed: the file is cut short")


def test_spacing_is_supplied_but_never_guessed_or_overruled():
    images = series(PixelSpacing=None, ReconstructionDiameter=300)
    assert volume(images).spacing is None
    assert volume(images, spacing=0.5).spacing == Spacing(2.0, 0.5, 0.5)
    found = volume(series(), spacing=(1, 0.5, 0.5))
    assert found.spacing == SPACING and "not the one given" in found.warnings[0]


@pytest.mark.parametrize("position", [None, [0, 0, 0]])
def test_without_positions_slices_go_by_number(position):
    images = series()
    for image in images:
        image.ImagePositionPatient = position
    found = volume(images[::-1])
    assert_array_equal(found.voxels(), HU)
    assert found.spacing.slice_mm is None and "order of their numbers" in found.warnings[0]


def test_a_mosaic_is_cut_into_its_slices():
    signal = phantom(3) + 1012
    tiled = np.block([[signal[0], signal[1]], [signal[2], 0 * signal[0]]])
    (image,) = series(tiled[None], Modality.MR, ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"])
    assert "number of slices" in refusal([image])
    image.add_new(0x0019100A, "US", 3)
    assert_array_equal(volume([image]).voxels(), signal)


@pytest.mark.parametrize("other", [{"PatientID": "B"}, {"StudyInstanceUID": "1.9"}])
def test_two_patients_or_studies_under_one_series_uid_stay_apart(other):
    whose = {"PatientID": "A", "StudyInstanceUID": "1.8"}
    later = placed(series(LATER, **whose | other), np.arange(6) * 2 + 12)
    assert_array_equal([each.voxels() for each in volumes(series(**whose) + later)], [HU, LATER])


def test_a_blank_patient_or_study_does_not_split_a_series():
    images = series()
    images[0].PatientID = images[1].StudyInstanceUID = None
    assert_array_equal(volume(images).voxels(), HU)


@pytest.mark.parametrize(
    ("modality", "keyword"),
    [
        (Modality.MR, "TemporalPositionIdentifier"),
        (Modality.MR, "TriggerTime"),
        (Modality.MR, "DiffusionBValue"),
        (Modality.CT, "AcquisitionNumber"),
    ],
)
def test_a_time_series_is_its_first_whole_volume(modality, keyword):
    passes = [series(HU if n == 1 else LATER, modality, **{keyword: n}) for n in range(7)]
    images = [image for each in passes for image in each][1:-2]
    [found] = read(blobs(images[::-1]))
    assert_array_equal(found.volume.voxels(), HU)
    assert found.passed_over == len(images) - 6 and "7 volumes" in found.volume.warnings[-1]


def test_the_scans_after_bolus_tracking_are_no_part_of_its_time_series():
    tracking = [image for n in range(9) for image in series(HU[:1], AcquisitionNumber=n)]
    scans = series(AcquisitionNumber=10) + series(LATER, AcquisitionNumber=11)
    assert [len(each) for each in volumes(tracking + scans)] == [1, 6, 6]
