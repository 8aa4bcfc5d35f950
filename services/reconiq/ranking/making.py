"""Pairs from scans: two corruptions of a slice, or two reconstructions of it."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from reconiq.errors import InvalidInput
from reconiq.measures.scans import scan_of
from reconiq.perception.corruptions import corrupt, random_recipe
from reconiq.perception.display import Window, window_of
from reconiq.ranking.exams import LeaveOut, Series, same_slices, why_unmatched
from reconiq.ranking.pictures import Pair, Picture
from reconiq.report import Anatomy
from reconiq.volume import Image, Modality, Plane, Spacing, Units, Volume

_FEWEST_TO_REFORMAT = 64  # slices


def check_showable(volume: Volume, *, text_free: bool) -> None:
    """Raise `InvalidInput` if the images may show text. `text_free` says that picture files show none."""
    if volume.acquisition.burned_in_text:
        raise InvalidInput("it has burned-in text")
    if volume.units is Units.DISPLAY and not text_free:
        raise InvalidInput("a picture file cannot say whether it shows text; if none does, add --text-free")


def corrupted_pairs(volume: Volume, subject: str, count: int, seed: int = 0) -> Iterator[Pair]:
    """Pairs of random corruptions, each with its clean slice as the reference."""
    if volume.modality is Modality.CT and volume.units is not Units.HU:
        raise InvalidInput("CT is corrupted in HU, which a picture file has lost")
    scan = scan_of(volume)
    slices = scan.survey.sample(count)
    rng = np.random.default_rng([seed, zlib.crc32(volume.image(slices[0]).tobytes())])
    voxels = volume.voxels() if _is_isotropic_mr(volume) else None
    for number in range(count):
        if voxels is not None and volume.spacing and (axis := number % 3):
            clean, spacing = _reformat(voxels, volume.spacing, axis, rng)
        else:
            clean, spacing = volume.image(slices[number % len(slices)]), volume.spacing or Spacing(None, 1, 1)
        window = window_of(clean, volume.units, scan.anatomy)
        one, other = (
            corrupt(clean, volume.modality, random_recipe(volume.modality, rng), rng, scan.anatomy)
            for _ in range(2)
        )
        shown = [_picture(image, window, spacing) for image in (one, other, clean)]
        if shown[0].id != shown[1].id:
            yield Pair(shown[0], shown[1], shown[2], volume.modality, subject)


def reconstruction_pairs(
    exam: Sequence[Series], subject: str, count: int, leave_out: LeaveOut, *, needs_reference: bool = False
) -> Iterator[Pair]:
    """For every two series of one exam, up to `count` pairs of slices that show the same anatomy.

    Each series that is in no pair is passed to `leave_out`, with the reason.
    """
    rivals = [each for each in exam if not each.is_reference]
    reasons = {each: why_unmatched(each, rivals) for each in rivals}
    paired, shown_references = set(), set()
    for place, series in enumerate(rivals[:-1]):
        scan = scan_of(series.volume)
        for index in scan.survey.sample(count):
            twins = same_slices(series, index, exam)
            shown = shown_alike(twins, series.volume, scan.anatomy)
            references = [each for each in twins if each.is_reference]
            reference = references[0] if len(references) == 1 else None
            for other in filter(twins.__contains__, rivals[place + 1 :]):
                if needs_reference and not reference:
                    reasons |= dict.fromkeys(
                        (series, other), f"{len(references)} references show its slices, not one"
                    )
                elif shown[series].id == shown[other].id:
                    reasons |= dict.fromkeys((series, other), "its pictures are those of another series")
                else:
                    paired |= {series, other}
                    shown_references.add(reference)
                    clean = shown[reference] if reference else None
                    yield Pair(shown[series], shown[other], clean, series.volume.modality, subject)
    for each in exam:
        if each not in paired | shown_references:
            leave_out(each.source, reasons.get(each, "it is a reference, and no pair needed it"))


def shown_alike(twins: Mapping[Series, Image], like: Volume, anatomy: Anatomy) -> dict[Series, Picture]:
    """Versions of one slice as raters see them."""
    # Each image gets its own window, or a difference in MR scale would tell a reader its source.
    return {
        series: _picture(image, window_of(image, like.units, anatomy), like.spacing)
        for series, image in twins.items()
    }


def _is_isotropic_mr(volume: Volume) -> bool:
    spacing = volume.spacing
    return (
        (volume.modality, volume.plane) == (Modality.MR, Plane.AXIAL)
        and len(volume) >= _FEWEST_TO_REFORMAT
        and bool(spacing and spacing.slice_mm and spacing.slice_mm <= 1.5 * spacing.row_mm)
    )


def _reformat(voxels: Image, spacing: Spacing, axis: int, rng: np.random.Generator) -> tuple[Image, Spacing]:
    """A coronal (axis 1) or sagittal (axis 2) slice from the middle third, head up."""
    index = rng.integers(voxels.shape[axis] // 3, 2 * voxels.shape[axis] // 3 + 1)
    across_mm = spacing.column_mm if axis == 1 else spacing.row_mm
    return voxels.take(index, axis)[::-1], Spacing(None, spacing.slice_mm or across_mm, across_mm)


def _picture(image: Image, window: Window, spacing: Spacing | None) -> Picture:
    grey: NDArray[Any] = window.displayed(image)
    if spacing and abs(spacing.row_mm / spacing.column_mm - 1) > 0.02:  # a screen's pixels are square
        finest = min(spacing.row_mm, spacing.column_mm)
        grey = cv2.resize(
            grey,
            None,
            fx=spacing.column_mm / finest,
            fy=spacing.row_mm / finest,
            interpolation=cv2.INTER_CUBIC,
        )
    return Picture.of(grey)
