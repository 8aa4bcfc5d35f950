"""Repeated images of one scene, as model observers take them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reconiq.errors import InvalidInput
from reconiq.reading.dicom.series import Series
from reconiq.reading.dicom.volumes import FrameSlices, fullest
from reconiq.reading.found import Found
from reconiq.reading.given import Given, SpacingLike
from reconiq.reading.grids.slices import arranged
from reconiq.reading.limits import DEFAULT_LIMITS, Limits
from reconiq.reading.reader import Source, catalogue, no_image
from reconiq.report import Status
from reconiq.volume import Image, Slices, Spacing


class Repeats(NamedTuple):
    images: Image  # (image, row, column)
    spacing: Spacing | None


def read_repeats(
    source: Source,
    *,
    spacing: SpacingLike | None = None,
    hu_offset: float | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Repeats:
    """Read every image in `source`, in its own units. A damaged image is an error, since a lost repeat biases a
    study.

    The images are not turned to face the usual way, since the user names lesions by the rows and columns of the
    file.
    """
    given = Given.parse(None, spacing, hu_offset)
    stacks: list[tuple[Slices, Spacing | None]] = []
    others: list[Found] = []
    for entry in catalogue(source, limits):
        if isinstance(entry, Series):
            if entry.faults:
                raise entry.faults[0][1]
            for stack in entry.stacks(every_repeat=True):
                kind = fullest(stack.frames)
                stated = Spacing(None, *kind.pixel_mm) if kind.pixel_mm else None
                frames = FrameSlices(stack.frames, None, hu_offset=hu_offset or 0)
                stacks.append((frames, given.completed(stated, [])))
        elif isinstance(entry, Found):
            others.append(entry)
        else:
            grid = replace(entry.open(), directions=None)
            first, grid_spacing = arranged(grid, given, limits, [])
            stacks += [
                (replace(first, volume=n, hu_offset=hu_offset or 0), grid_spacing)
                for n in range(grid.shape[0])
            ]
    if not stacks or any(each.report and each.report.status is Status.FAILED for each in others):
        raise no_image(others)
    images = [slices[index] for slices, _ in stacks for index in range(len(slices))]
    if len(shapes := {image.shape for image in images}) > 1:
        raise InvalidInput(f"the images differ in size: {sorted(shapes)}")
    if len({own and (round(own.row_mm, 3), round(own.column_mm, 3)) for _, own in stacks}) > 1:
        raise InvalidInput("the images differ in pixel spacing")
    return Repeats(np.stack(images, dtype=np.float32), stacks[0][1])
