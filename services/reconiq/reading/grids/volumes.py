"""Make volumes of a grid, working out what its values mean."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from reconiq.errors import InvalidInput
from reconiq.reading.found import Found, NotAnImage
from reconiq.reading.given import Given
from reconiq.reading.grids.grid import Grid
from reconiq.reading.grids.slices import GridSlices, arranged
from reconiq.reading.hounsfield import is_hounsfield, offset_advice, sample_values, share
from reconiq.reading.limits import Limits
from reconiq.reading.magnitude import is_phase
from reconiq.volume import Modality, Units, Volume

_SCANNERS_MATRIX = 512


def found_in(source: str | None, grid: Grid, given: Given, limits: Limits) -> Iterator[Found]:
    warnings: list[str] = []
    slices, spacing = arranged(grid, given, limits, warnings)
    modality, slices = _values(slices, given, warnings)
    sizes = [size for axis, size in enumerate(grid.shape[1:]) if axis != slices.axis]
    rows, columns = slices.pose.pair(*sizes)
    thickness_mm = None
    if slices.hounsfield:
        if grid.slice_axis is not None and 128 <= len(slices) == rows != columns:
            raise InvalidInput(
                f"the axes must be (slice, row, column), but a shape of {(len(slices), rows, columns)} "
                "suggests that the slices come last; transpose the array"
            )
        if spacing and not given.spacing and spacing.row_mm == spacing.column_mm == 1:
            warnings.append(
                "a pixel spacing of exactly 1 mm is often a placeholder; if it is, give --spacing"
            )
            # Resampling to 1 mm changes the matrix, and scanners' fields end at 500 mm.
            if rows == columns == _SCANNERS_MATRIX:
                spacing = None
        thickness_mm = given.thickness_from(spacing, warnings)
    units = Units.DISPLAY if grid.displayed else Units.HU if slices.hounsfield else Units.ARBITRARY
    for number in range(grid.shape[0]):
        volume = Volume(
            slices=replace(slices, volume=number),
            rows=rows,
            columns=columns,
            modality=modality,
            units=units,
            spacing=spacing,
            thickness_mm=thickness_mm,
            plane=slices.pose.plane,
            warnings=tuple(warnings),
        )
        yield Found(source, volume, stack=f"volume {number + 1}" if grid.shape[0] > 1 else "")


def _values(slices: GridSlices, given: Given, warnings: list[str]) -> tuple[Modality, GridSlices]:
    stated = slices.grid.modality or given.modality
    if slices.grid.displayed and not stated:
        raise NotAnImage("a picture names no modality; give --modality CT or MR")
    if stated and slices.grid.displayed:
        return stated, slices
    if stated is Modality.MR:
        if is_phase(sample_values(slices)):
            raise NotAnImage("the phase part of an MR image, not its magnitude")
        return stated, slices
    slices = replace(slices, hu_offset=given.hu_offset or 0, hounsfield=True)
    if stated and given.hu_offset is not None:
        return stated, slices
    values = sample_values(slices)
    if is_hounsfield(values):
        if not stated:
            warnings.append(
                "no modality is stated; taken as CT, since air and soft tissue are at their HU values"
            )
        return Modality.CT, slices
    advice = offset_advice(values) if given.hu_offset is None else ""
    if not stated:
        raise NotAnImage(f"no modality is stated and the values are not HU; give --modality CT or MR{advice}")
    # A crop may lack air or tissue, but it cannot lack negative values, as a windowed or shifted image does.
    if advice or values.min() >= 0 or np.ptp(values) < 20 or share(values, -1100, 300) < 0.25:
        raise InvalidInput(
            f"the values, from {values.min():g} to {values.max():g}, are not HU"
            + (advice or "; give --hu-offset, as 0 if they are")
        )
    return stated, slices
