import struct
from dataclasses import replace

import pydicom
import pytest

from reconiq.reading import read
from reconiq.reading.dicom.acquisition import acquisition_of
from reconiq.reading.dicom.tags import Tags
from reconiq.rpc.volumes import volume_chunks, volume_from_header

COMPRESSED = "compressed sensing"


def first_volume(source):
    return next(each.volume for each in read(source) if each.volume)


def stated(**values):
    raw = {name: value if isinstance(value, bytes) else value.encode() for name, value in values.items()}
    return acquisition_of(Tags(Modality=b"MR", **raw))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("accelerated/tse-plain", ("MULTI COIL", 3, 1, None, None)),
        ("accelerated/tse-learned-2", ("MULTI COIL", 3, 2, COMPRESSED, "SmartSpeed AI")),
        ("accelerated/ffe-compressed-2", ("MULTI COIL", 3, 2, COMPRESSED, None)),
        ("accelerated/ffe-compressed-4", ("MULTI COIL", 3, 4, COMPRESSED, None)),
        ("dicom/philips-t1", ("MULTI COIL", 3, 2, "SENSE", None)),
        ("dicom/siemens-enhanced", ("HeadNeck_20_TCS", 3, 1, "simultaneous slices", None)),
        ("dicom/siemens-mosaic", ("Head/Neck", 3, 2, None, None)),
        ("dicom/uih-grid", ("Head/Neck", 3, 2, None, None)),
        ("acr/siemens-skyra", ("Head/Neck", 3, None, None, None)),
        ("acr/ge-hdxt", ("8CARDIAC", 1.5, 1, None, None)),
    ],
)
def test_real_headers_are_read_and_survive_grpc(data, name, expected):
    volume = first_volume(data / "mr" / name)
    made = volume.acquisition
    received = volume_from_header(next(volume_chunks(volume)).header, volume.slices).acquisition
    for each in (made, received):
        found = (each.coil, each.field_strength_t, each.acceleration, each.acceleration_method, each.strength)
        assert found == expected
    for field in ("coil_elements", "acquired_pixel_mm", "averages", "pixel_bandwidth_hz"):
        assert getattr(received, field) == getattr(made, field)


def test_a_vendors_sequence_lends_only_what_is_asked_of_it_and_may_be_overwritten(data, tmp_path):
    image = pydicom.dcmread(min((data / "mr/dicom/philips-t1").iterdir()))
    image.save_as(tmp_path / "whole.dcm")
    image.add_new(0x2005140F, "OB", b"ANONYMISED")
    image.save_as(tmp_path / "overwritten.dcm")
    whole, overwritten = (first_volume(tmp_path / f"{name}.dcm") for name in ("whole", "overwritten"))
    assert overwritten.acquisition == replace(whole.acquisition, acceleration=None, acceleration_method=None)


def test_deep_resolve_is_read_from_the_frames_of_an_enhanced_file(data, tmp_path):
    image = pydicom.dcmread(data / "mr/dicom/siemens-enhanced/6_1.dcm")
    for frame in image.PerFrameFunctionalGroupsSequence:
        frame[0x002111FE][0][0x00211175].value = ["ORIGINAL", "PRIMARY", "M", "DRG", "NORM", "DRS", "DIS2D"]
    image.save_as(tmp_path / "learned.dcm")
    made = first_volume(tmp_path / "learned.dcm").acquisition
    assert (made.strength, made.coil_elements) == ("Deep Resolve Gain and Sharp", "HE1-4")


@pytest.mark.parametrize(
    ("elements", "coil"),
    [
        ("HE1-4;NE1,2;SP1", "Head/Neck"),
        ("HC3-7", "Head/Neck"),
        ("SP2-5", "Spine"),
        ("T:SP3,4", "Spine"),
        ("BO1-3;SP2-4", "Body array"),
        ("15K", "15K"),
        ("", None),
    ],
)
def test_a_coil_keeps_its_name_whichever_elements_are_chosen(elements, coil):
    assert stated(SiemensCoilString=elements).coil == coil


def test_ge_multiplies_its_parallel_imaging_and_compressed_sensing():
    made = stated(
        GEAssetFactors="0.5\\1", GECompressedSensing="1.24\\1\\10\\0", GELearnedStrength="0.75\\High"
    )
    assert (made.acceleration, made.acceleration_method, made.strength) == (
        2.48,
        COMPRESSED,
        "AIR Recon DL high",
    )
    assert stated(ParallelReductionFactorInPlane=struct.pack("<d", 7.23e75)).acceleration is None


@pytest.mark.parametrize(
    ("manufacturer", "description", "method"),
    [
        ("Canon_MEC", "Ax T2 AiCE Smith", "AiCE"),
        ("UIH", "t2_fse_tra_DeepRecon", "DeepRecon"),
        ("UIH", "sent to PACS", None),
        ("SIEMENS", "heart ACS", None),
        ("SIEMENS", "t2_tse DRB off", None),
        ("Canon_MEC", "Ax T2 no AiCE", None),
    ],
)
def test_a_description_gives_only_its_own_vendors_product_name(manufacturer, description, method):
    assert stated(Manufacturer=manufacturer, SeriesDescription=description).strength == method


@pytest.mark.parametrize("side", [256, 512])
def test_the_acquired_pixel_ignores_interpolation(side):
    made = stated(
        Rows=struct.pack("<H", side),
        Columns=struct.pack("<H", side * 3 // 4),
        PixelSpacing=f"{240 / side}\\{240 / side}",
        AcquisitionMatrix=struct.pack("<4H", 0, 256, 160, 0),
    )
    assert made.acquired_pixel_mm == pytest.approx(240 / 256)
