"""Which series of an exam may be the conventional reconstruction of a processed one's exposure.

The headers only rule candidates out, because a denoiser may leave them as they were. The pixels decide: a
candidate is the twin if scoring against it finds shared noise, and so gives `contrast_kept`.
"""

import math
import re
from collections.abc import Iterable

from reconiq.acquisition.algorithms import is_linear
from reconiq.acquisition.kernels import kernel_class
from reconiq.fleet.lending.standing import Member, Standing
from reconiq.volume import Acquisition

# These limits are our own choice. They save work, since each candidate costs one more scoring.
_MOST_CANDIDATES = 3
_CLEARLY_NOISIER = 1.05  # A series with this much more noise is tried even if its time differs.
_LEAST_NOISE_RATIO = 0.8  # An algorithm that paints on a texture may leave more noise than it was given.
_SAME_DOSE = 0.02  # Two reconstructions of one exposure state its dose to within this share.


def candidates(borrower: Standing, members: Iterable[Member]) -> list[Member]:
    """The series to try as the borrower's reference, with the least processed first."""
    possible = [member for member in members if may_be_reference(borrower, member.standing)]
    possible.sort(
        key=lambda member: (
            bool(_method(member.standing.acquisition)),
            member.standing.acquisition.acquired_at != borrower.acquisition.acquired_at,
            member.standing.acquisition.kernel != borrower.acquisition.kernel,
            -(member.standing.noise_hu or 0),
            member.whose,
        )
    )
    return possible[:_MOST_CANDIDATES]


def may_be_reference(borrower: Standing, other: Standing) -> bool:
    return (
        _may_share_an_exposure(borrower.acquisition, other.acquisition)
        and _may_be_less_processed(borrower, other)
        and _same_slices(borrower, other)
    )


def _same_slices(borrower: Standing, other: Standing) -> bool:
    ours, theirs = borrower.place, other.place
    sizes_mm = zip((*ours.pixel_mm, ours.thickness_mm), (*theirs.pixel_mm, theirs.thickness_mm), strict=True)
    return (
        (ours.rows, ours.columns) == (theirs.rows, theirs.columns)
        and all(_agree(*pair, 0.001) for pair in sizes_mm)
        and not (borrower.acquisition.lossy or other.acquisition.lossy)
        and ours.slices_in(theirs) is not None
    )


def _may_share_an_exposure(ours: Acquisition, theirs: Acquisition) -> bool:
    """A soft and a sharp kernel, or two energies, share their noise too. But they serve different tasks."""
    classes = {kernel_class(ours.kernel), kernel_class(theirs.kernel)} - {None}
    return (
        len(classes) < 2
        and ours.spectral == theirs.spectral
        and _agree(ours.kvp, theirs.kvp, _SAME_DOSE)
        and _agree(ours.ctdivol_mgy, theirs.ctdivol_mgy, _SAME_DOSE)
    )


def _may_be_less_processed(borrower: Standing, other: Standing) -> bool:
    ours, theirs = _method(borrower.acquisition), _method(other.acquisition)
    if theirs and theirs != ours:
        return False  # It would hide what its own method does to a faint lesion.
    if not other.noise_hu or borrower.noise_hu == other.noise_hu:
        return False  # It has no noise to share, or it is a copy.
    if ours != theirs or not borrower.noise_hu:
        return True
    at_once = borrower.acquisition.acquired_at == other.acquisition.acquired_at
    return other.noise_hu / borrower.noise_hu >= (_LEAST_NOISE_RATIO if at_once else _CLEARLY_NOISIER)


def _method(made: Acquisition) -> str | None:
    """The iterative or learned method that the headers declare. One that is blended in at 0% is none."""
    if made.strength:
        return None if re.search(r"\b0(%|$)", made.strength) else made.strength
    return None if is_linear(made.algorithm, None) else made.algorithm


def _agree(ours: float | None, theirs: float | None, share: float) -> bool:
    """Whether two headers are close. One that is not stated contradicts nothing."""
    return ours is None or theirs is None or math.isclose(ours, theirs, rel_tol=share)
