"""Lossy CT gives the numbers of the original, or withholds them."""

import io
from dataclasses import replace

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pytest import approx

import reconiq
from reconiq.reading import read_volume
from tests.measures.scans import real, report_of, values, with_voxels


def jpeg_2000(image, ratio):
    stream = io.BytesIO()
    Image.fromarray(image).save(stream, "JPEG2000", irreversible=True, quality_layers=[ratio])
    return stream.getvalue()


CODECS = {
    "JPEG 2000": (jpeg_2000, imagecodecs.jpeg2k_decode, (4, 10, 15, 50)),
    "JPEG": (
        lambda image, quality: imagecodecs.jpeg8_encode(image, level=quality, bitspersample=12),
        imagecodecs.jpeg8_decode,
        (99, 80, 30),
    ),
    "JPEG-LS": (
        lambda image, error: imagecodecs.jpegls_encode(image, level=error),
        imagecodecs.jpegls_decode,
        (1, 5, 25),
    ),
}


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("name", ["chest/philips-soft", "head"])
def test_mild_compression_is_measured_and_harsh_compression_is_withheld(data, name, codec):
    volume = real(data / "ct" / name, 4)
    clean, stored = values(volume), (volume.slices + 1024).clip(0, 4095).astype(np.uint16)
    encode, decode, settings = CODECS[codec]
    measured = []
    for setting in settings:
        streams = [encode(image, setting) for image in stored]
        made = replace(
            volume.acquisition, lossy=True, compression_ratio=stored.nbytes / sum(map(len, streams))
        )
        voxels = np.array([decode(stream) for stream in streams], np.float32) - 1024
        report = report_of(with_voxels(volume, voxels, acquisition=made))
        measured.append("dprime" in report.measures)
        if measured[-1]:
            assert report.measures["dprime"].value == approx(clean["dprime"], rel=0.05)
            assert report.measures["noise_hu"].value == approx(clean["noise_hu"], rel=0.1)
        else:
            assert "lossy" in report.unmeasured["dprime"] and "lossy" in report.unmeasured["noise_hu"]
    assert measured[0] and not measured[-1]


def test_the_ratio_of_8_bit_jpeg_counts_the_bits_lost_before_it(data):
    [report] = reconiq.score(data / "ct/odd/codecs/JPEGProcess1_1.2.840.10008.1.2.4.50.dcm")
    assert "18 to 1" in report.unmeasured["dprime"]


def test_an_unstated_ratio_is_taken_from_the_stream_or_else_the_noise_is_withheld(data, tmp_path):
    image = pydicom.dcmread(data / "ct/odd/codecs/JPEG2000_1.2.840.10008.1.2.4.91.dcm")
    stated = float(image.LossyImageCompressionRatio)
    del image.LossyImageCompressionRatio
    image.save_as(tmp_path / "coded.dcm")
    assert read_volume(tmp_path / "coded.dcm").acquisition.compression_ratio == approx(stated, rel=0.02)

    image = pydicom.dcmread(data / "ct/odd/codecs/CTImage.dcm")
    image.LossyImageCompression = "01"
    image.save_as(tmp_path / "decoded.dcm")
    assert "unstated ratio" in reconiq.score(tmp_path / "decoded.dcm")[0].unmeasured["noise_hu"]
