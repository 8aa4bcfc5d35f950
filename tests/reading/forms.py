"""A small CT series whose every voxel is known, and the means to write it in many forms."""

import copy
import io

import numpy as np
import pydicom
from pydicom import Dataset, uid

from reconiq.reading import Blob, read
from reconiq.synthetic.dicom import datasets
from reconiq.volume import Modality, Spacing, Units, Volume

SPACING = Spacing(2.0, 0.7, 0.9)


def phantom(slices=6, seed=0):
    """Off-centre water in air, 40 by 48, with noise that makes every flip and order tell."""
    rows, columns = np.ogrid[:40, :48]
    water = np.hypot(rows - 18, columns - 26) < 14
    noise = np.random.default_rng(seed).integers(0, 24, (slices, 40, 48))
    return (np.where(water, 0, -1012) + noise).astype(np.int16)


def series(voxels=None, modality=Modality.CT, **tags):
    voxels = phantom() if voxels is None else voxels
    units = Units.HU if modality is Modality.CT else Units.ARBITRARY
    volume = Volume(voxels, *voxels.shape[1:], modality, units, SPACING, thickness_mm=2.5)
    usual = {"StudyInstanceUID": "1.2", "SeriesInstanceUID": "1.2.3", "AcquisitionTime": "120000"}
    return list(datasets(volume, **usual | tags))


def encoded(image, **options):
    stream = io.BytesIO()
    pydicom.dcmwrite(stream, image, **options or {"enforce_file_format": True})
    return stream.getvalue()


def blobs(images):
    return [
        Blob.of(image if isinstance(image, bytes) else encoded(image), f"in/{n}")
        for n, image in enumerate(images)
    ]


def volumes(images, **given):
    return [found.volume for found in read(blobs(images), **given) if found.volume]


def volume(images, **given):
    (found,) = read(blobs(images), **given)
    assert found.volume, found.report.reason
    return found.volume


def refusal(source, **given):
    (found,) = read(blobs(source) if isinstance(source, list) else source, **given)
    assert found.report, "it was read as a volume"
    return f"{found.report.status}: {found.report.reason}"


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return [dataset]


def enhanced(images):
    """One multi-frame file, last slice first, with an intercept for each frame."""
    whole = copy.deepcopy(images[0])
    whole.SOPClassUID = whole.file_meta.MediaStorageSOPClassUID = uid.EnhancedCTImageStorage
    whole.SharedFunctionalGroupsSequence = item(
        PixelMeasuresSequence=item(PixelSpacing=whole.PixelSpacing, SliceThickness=whole.SliceThickness),
        PlaneOrientationSequence=item(ImageOrientationPatient=whole.ImageOrientationPatient),
        CTReconstructionSequence=item(ConvolutionKernel="Br40"),
    )
    whole.PerFrameFunctionalGroupsSequence, pixels = [], []
    for index, image in enumerate(reversed(images)):
        pixels.append((image.pixel_array + 1100 + index).tobytes())
        whole.PerFrameFunctionalGroupsSequence += item(
            PlanePositionSequence=item(ImagePositionPatient=image.ImagePositionPatient),
            PixelValueTransformationSequence=item(RescaleIntercept=-1100 - index, RescaleSlope=1),
            CTExposureSequence=item(CTDIvol=float(index + 1)),
        )
    whole.NumberOfFrames, whole.PixelData = len(images), b"".join(pixels)
    for keyword in ("PixelSpacing", "SliceThickness", "ImageOrientationPatient", "ImagePositionPatient"):
        del whole[keyword]
    return whole
