"""A result as one picture, for viewers that do not show structured reports."""

import io
import textwrap

import highdicom as hd
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from pydicom import Dataset

from reconiq.catalogue import definition, in_order
from reconiq.fleet.result import Result
from reconiq.pacs.reports import identity
from reconiq.pacs.reports.identity import Edition, plain
from reconiq.pacs.reports.structured import remarks
from reconiq.presentation.labels import format_measure

KIND = "summary"
_SLICE_PIXELS, _TEXT_PIXELS, _MARGIN = 512, 640, 24  # widths of the slice, the text and the margin, in pixels
_BRIGHT, _DIM = (235, 235, 235), (160, 165, 170)
_WRAP_CHARACTERS = 84


def summary_image(edition: Edition, source: Dataset, thumbnail: bytes | None) -> Dataset:
    """Draw a result as a Secondary Capture image. `source` is the header of one image of the scored series."""
    image = hd.sc.SCImage(
        np.asarray(_picture(edition.result, source, thumbnail)),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "P"),
        study_instance_uid=source.StudyInstanceUID,
        series_number=identity.SERIES_NUMBER + 1,
        **edition.attributes(KIND, source),
    )
    image.PatientOrientation = []  # a page of text has no orientation
    image.Laterality = ""
    image.BurnedInAnnotation = "NO"  # nothing in the pixels identifies the patient
    return identity.file_under(image, source, edition)


def _picture(result: Result, source: Dataset, thumbnail: bytes | None) -> Image.Image:
    report = result.report
    made = [f"Series {source.get('SeriesNumber') or ''}", result.label, result.acquisition.kernel]
    made += [f"{result.thickness_mm:g} mm" if result.thickness_mm else None, f"{report.slices} slices"]
    if result.version > 1:
        made.append(f"version {result.version}")
    # Each line is a tuple of its left text, right text, font size in pixels, and colour.
    lines = [("reconiq image quality", "", 28, _BRIGHT), (", ".join(filter(None, made)), "", 16, _DIM)]
    lines.append(("", "", 8, _DIM))
    lines += [
        (definition(name).label, format_measure(name, measure), 18, _BRIGHT)
        for name, measure in in_order(report.measures).items()
    ]
    lines.append(("", "", 8, _DIM))
    lines += [
        (line, "", 14, _DIM) for text in remarks(report) for line in textwrap.wrap(text, _WRAP_CHARACTERS)
    ]

    left = _MARGIN + (_SLICE_PIXELS if thumbnail else 0)
    height = max(_SLICE_PIXELS, 2 * _MARGIN + sum(3 * size // 2 for _, _, size, _ in lines))
    picture = Image.new("RGB", (left + _TEXT_PIXELS, height))
    if thumbnail:
        picture.paste(ImageOps.pad(Image.open(io.BytesIO(thumbnail)).convert("RGB"), (_SLICE_PIXELS,) * 2))
    pen, top = ImageDraw.Draw(picture), _MARGIN
    for label, value, size, colour in lines:
        font = ImageFont.load_default(size)
        pen.text((left, top), plain(label), colour, font)
        pen.text((left + _TEXT_PIXELS // 2, top), plain(value), colour, font)
        top += 3 * size // 2
    return picture
