import gzip
import shutil
import zlib

import imagecodecs
import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pydicom.pixels import apply_modality_lut

from reconiq.errors import DamagedSlice, InvalidInput
from reconiq.reading import Blob, read, read_repeats, read_volume
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import datasets
from reconiq.volume import Modality, Plane, Spacing, Units
from tests.reading.forms import SPACING, encoded, phantom, refusal

HU = phantom()
AFFINE = np.diag([-0.9, -0.7, 2.0, 1])


@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([1, -1])] * 3), st.booleans())
def test_a_nifti_reads_alike_in_every_orientation(axes, signs, zipped):
    data = nibabel.Nifti1Image(HU.T, AFFINE).as_reoriented(np.transpose([axes, signs])).to_bytes()
    found = read_volume(Blob.of(gzip.compress(data[:999]) + gzip.compress(data[999:]) if zipped else data))
    assert_array_equal(found.voxels(), HU)
    assert (found.spacing, found.thickness_mm, found.plane) == (SPACING, 2.0, Plane.AXIAL)
    assert "taken as CT" in found.warnings[0] and "slice spacing" in found.warnings[1]


@pytest.mark.parametrize(
    ("kind", "name"),
    [(nibabel.Nifti2Image, "a.nii"), (nibabel.Nifti1Pair, "a.img"), (nibabel.Nifti1Pair, "a.img.gz")],
)
def test_nifti_units_scale_byte_order_and_pairs(kind, name, tmp_path):
    header = kind.header_class(endianness=">")
    image = kind((HU.T + 1024) * 2, AFFINE / [1000, 1000, 1000, 1], header, dtype="i2")
    image.header.set_xyzt_units("meter")
    image.header.set_slope_inter(0.5, -1024)
    nibabel.save(image, tmp_path / name)
    (found,) = read(tmp_path)
    assert_array_equal(found.volume.voxels(), HU)
    assert found.volume.spacing == SPACING


def test_a_4d_nifti_is_a_volume_for_each_time():
    both = np.stack([HU, phantom(seed=1)])
    found = list(read(Blob.of(nibabel.Nifti1Image(both.T, AFFINE).to_bytes())))
    assert [each.stack for each in found] == ["volume 1", "volume 2"]
    assert_array_equal([each.volume.voxels() for each in found], both)


def test_a_scanners_matrix_with_pixels_of_1_mm_has_lost_its_spacing():
    def read_with(hu, **given):
        image = nibabel.Nifti1Image(hu.T, np.diag([-1, -1, 1, 1]))
        image.header.set_xyzt_units("mm")
        return read_volume(Blob.of(image.to_bytes()), **given)

    full = np.resize(HU, (3, 512, 512))
    assert read_with(full).spacing is None
    assert read_with(full, spacing=(2, 0.7, 0.9)).spacing == SPACING
    assert read_with(full[:, :400, :400]).spacing.row_mm == 1


def test_the_spacing_of_scattered_slices_is_not_taken_for_their_thickness():
    image = Blob.of(nibabel.Nifti1Image(HU.T, np.diag([-0.9, -0.7, 30, 1])).to_bytes())
    assert read_volume(image).thickness_mm is None
    assert read_volume(image, spacing=(3, 0.7, 0.9)).thickness_mm == 3


def test_a_nifti_without_spacing_gets_none():
    image = nibabel.Nifti1Image(HU.T, None)
    assert read_volume(Blob.of(image.to_bytes())).spacing is None
    assert read_volume(Blob.of(image.to_bytes()), spacing=(2, 0.7, 0.9)).spacing == SPACING
    assert read_volume(Blob.of(nibabel.Nifti1Image(HU.T, np.eye(4)).to_bytes())).spacing is None


def metaimage(data_file, *lines):
    fields = ["NDims = 3", "DimSize = 48 40 6", "ElementSpacing = 0.9 0.7 2", "ElementType = MET_SHORT"]
    return "\r\n".join([*fields, *lines, f"ElementDataFile = {data_file}", ""]).encode()


@pytest.mark.parametrize(
    "files",
    [
        {"a.mha": metaimage("LOCAL", "CompressedData = True") + zlib.compress(HU.tobytes())},
        {"a.mha": metaimage("LOCAL", "TransformMatrix = 1 0 0 0 -1 0 0 0 -1") + HU[::-1, ::-1].tobytes()},
        {"a.mhd": metaimage("a b.raw", "HeaderSize = -1"), "a b.raw": b"junk" + HU.tobytes()},
        {"a.mhd": metaimage("s%02d.raw 0 5 1", "ElementByteOrderMSB = True")}
        | {f"s{n:02d}.raw": HU[n].astype(">i2").tobytes() for n in range(6)},
        {"a.mhd": metaimage("LIST") + b"x\ny\n", "x": HU[:3].tobytes(), "y": HU[3:].tobytes()},
    ],
)
def test_metaimage_layouts_in_a_folder_and_a_zip(files, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name, data in files.items():
        (folder / name).write_bytes(data)
    for source in (
        folder,
        folder / next(iter(files)),
        shutil.make_archive(tmp_path / "out", "zip", tmp_path, "in"),
    ):
        (found,) = read(source)
        assert_array_equal(found.volume.voxels(), HU)
        assert found.volume.spacing == SPACING


def test_a_header_cannot_reach_files_that_were_not_handed_over(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "x.raw").write_bytes(HU.tobytes())
    for name in ("../x.raw", tmp_path / "x.raw"):
        (tmp_path / "in/a.mhd").write_bytes(metaimage(name))
        assert "its own folder" in refusal(tmp_path / "in")
    assert "missing" in refusal(Blob.of(metaimage("x.raw"), str(tmp_path / "a.mhd")))


@pytest.mark.parametrize("array", [HU, np.asfortranarray(HU), HU.astype(">f8"), HU.astype(">i2")])
def test_arrays_and_npy_files(array, tmp_path):
    np.save(tmp_path / "a.npy", array)
    for source in (array, tmp_path):
        found = read_volume(source, spacing=(2, 0.7, 0.9))
        assert_array_equal(found.voxels(), HU)
        assert (found.modality, found.units, found.spacing) == (Modality.CT, Units.HU, SPACING)


def test_values_that_are_not_hu_are_not_taken_for_them():
    assert "--modality CT or MR; as CT they would fit HU plus 1000" in refusal(HU + 1000)
    assert "--hu-offset" in refusal(HU + 1000, modality="CT")
    assert "not HU" in refusal((HU + 1012) / 4.1, modality="ct")
    assert "--modality" in refusal(np.random.default_rng(0).normal(0, 800, HU.shape))
    assert "phase" in refusal(np.random.default_rng(0).uniform(-np.pi, np.pi, HU.shape), modality="MR")
    assert "transpose" in refusal(np.tile(HU, (1, 4, 4))[:, :128, :128].T, spacing=1)
    assert_array_equal(read_volume(HU + 1000, hu_offset=1000).voxels(), HU)


@pytest.mark.parametrize("arguments", [{"spacing": 0}, {"spacing": (1, 1, 1, 1)}, {"modality": "PET"}])
def test_bad_arguments_raise_at_once(arguments):
    with pytest.raises(InvalidInput):
        read("anything", **arguments)


def test_a_slice_with_nan_is_damaged():
    voxels = HU.astype(float)
    voxels[2, 3, 3] = np.nan
    with pytest.raises(DamagedSlice, match="not finite"):
        read_volume(voxels).image(2)


def test_a_png_is_as_displayed():
    grey = ((HU[0] + 1012) // 5).astype(np.uint8)
    for picture in (grey, np.dstack([grey] * 3), grey.astype("u2") * 257):
        blob = Blob.of(imagecodecs.png_encode(picture))
        found = read_volume(blob, modality="CT")
        assert_array_equal(found.image(0), grey)
        assert found.units is Units.DISPLAY and "--modality" in refusal(blob)


def test_real_repeats_are_read_as_stored(data):
    folder = data / "ct/lcd/DL_denoised/dose_100/signal_present"
    stored = [np.fromfile(path, ">i2").reshape(256, 256) for path in sorted(folder.glob("*.raw"))]
    repeats = read_repeats(folder, hu_offset=-31768, spacing=0.66)
    assert_array_equal(repeats.images, np.float32(stored) + 31768)
    assert repeats.spacing == Spacing(None, 0.66, 0.66)


def test_repeats_keep_the_rows_and_columns_of_the_file():
    facing_away = nibabel.Nifti1Image(HU.T, np.diag([0.9, 0.7, 2.0, 1])).to_bytes()
    assert_array_equal(read_repeats(Blob.of(facing_away)).images, HU)


@pytest.mark.parametrize(
    "orientation", [[-1, 0, 0, 0, -1, 0], [0, 1, 0, 1, 0, 0]], ids=["prone", "transposed"]
)
def test_dicom_repeats_keep_their_rows_columns_and_spacing_too(orientation):
    stated = {"ImageOrientationPatient": orientation, "PixelSpacing": [0.7, 0.9]}
    (image,) = datasets(chest_volume(slices=1, pixels=64), **stated)
    repeats = read_repeats(Blob.of(encoded(image)))
    assert_array_equal(repeats.images[0], apply_modality_lut(image.pixel_array, image))
    assert repeats.spacing == Spacing(None, 0.7, 0.9)
