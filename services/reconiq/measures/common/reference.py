"""Whether a reference's headers allow it to be compared with a series pixel by pixel."""

import numpy as np

from reconiq.errors import InvalidInput
from reconiq.volume import Plane, Spacing, Volume

_SPACING_TOLERANCE = 0.002  # This share is about half a pixel at the edge of a 512 matrix.
_POSITION_TOLERANCE_MM = 0.1


def check_reference(volume: Volume, reference: Volume) -> None:
    """Raise `InvalidInput` if the headers differ in geometry or units. A value that either lacks is not checked."""
    if reference.shape != volume.shape:
        raise _mismatch("shape", _product(reference.shape), _product(volume.shape))
    if reference.modality is not volume.modality:
        raise _mismatch("modality", reference.modality, volume.modality)
    if reference.units is not volume.units:
        raise _mismatch("intensity scale", reference.units, volume.units)
    if reference.plane is not volume.plane and Plane.UNKNOWN not in (reference.plane, volume.plane):
        raise _mismatch("plane", reference.plane, volume.plane, geometry=True)
    if reference.spacing and volume.spacing:
        between = len(volume) > 1 and bool(reference.spacing.slice_mm and volume.spacing.slice_mm)
        theirs, ours = _steps_mm(reference.spacing, between), _steps_mm(volume.spacing, between)
        if not np.allclose(theirs, ours, rtol=_SPACING_TOLERANCE, atol=0):
            raise _mismatch("spacing", f"{_product(theirs)} mm", f"{_product(ours)} mm", geometry=True)
    if reference.positions_mm and volume.positions_mm:
        apart = np.abs(np.subtract(reference.positions_mm, volume.positions_mm))
        if apart.max() > _POSITION_TOLERANCE_MM:
            index = int(apart.argmax())
            at = (f"{one[index]:g} mm" for one in (reference.positions_mm, volume.positions_mm))
            raise _mismatch("slice position", next(at), next(at), geometry=True)


def _steps_mm(spacing: Spacing, between_slices: bool) -> tuple[float, ...]:
    in_plane = (spacing.row_mm, spacing.column_mm)
    return (spacing.slice_mm, *in_plane) if between_slices and spacing.slice_mm else in_plane


def _product(sizes: tuple[float, ...]) -> str:
    return " × ".join(f"{size:g}" for size in sizes)


def _mismatch(what: str, theirs: str, ours: str, *, geometry: bool = False) -> InvalidInput:
    opening = "the reference has another geometry: its" if geometry else "the reference's"
    return InvalidInput(f"{opening} {what} is {theirs}, but the image's is {ours}")
