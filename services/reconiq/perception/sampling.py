"""Which slices stand for a series."""

from dataclasses import replace

import numpy as np

from reconiq.measures.survey import Survey
from reconiq.perception.view import Presentation
from reconiq.volume import Image, Modality

_SAMPLED_SLICES = {Modality.CT: 6, Modality.MR: 12}  # an MR slice is smaller, and says less
_PER_OTHER_PLANE = 6
_FEWEST_TO_RESLICE = 64


def upright_presentation(survey: Survey) -> Presentation:
    """Of slices that went through `survey.upright`."""
    volume = survey.volume
    pixel_mm = survey.pose.pixel_mm(volume.spacing) if volume.spacing else None
    return Presentation(volume.modality, volume.units, survey.anatomy, pixel_mm)


def sampled_slices(survey: Survey) -> list[int]:
    """Spread evenly through the series. A suspect stands only for itself, so it is not among them."""
    ordinary = [index for index in survey.occupied if index not in survey.suspects]
    return survey.sample(_SAMPLED_SLICES[survey.volume.modality], ordinary)


def cross_sections(survey: Survey) -> list[tuple[Image, Presentation]]:
    """Cuts in the two other planes of a near-isotropic MR volume, whose artefacts run in any direction."""
    volume, shown = survey.volume, upright_presentation(survey)
    step_mm = volume.spacing and volume.spacing.slice_mm
    if volume.modality is not Modality.MR or not (step_mm and shown.pixel_mm):
        return []
    if step_mm > 1.6 * min(shown.pixel_mm) or not _FEWEST_TO_RESLICE <= len(survey.indices) == len(volume):
        return []
    signal = sum(np.maximum(survey.upright(survey.image(index)), 0) for index in sampled_slices(survey))
    shares = (np.arange(_PER_OTHER_PLANE) + 0.5) / _PER_OTHER_PLANE
    running = (np.cumsum(np.sum(signal, axis=axis, dtype=np.float64)) for axis in (1, 0))
    rows, columns = (np.searchsorted(total, shares * total[-1]) for total in running)
    # Lines are cut slice by slice, since the volume need not fit in memory.
    lines = [
        (image[rows], image[:, columns].T) for image in map(survey.upright, map(volume.image, survey.indices))
    ]
    return [
        (cut, replace(shown, pixel_mm=(round(step_mm, 5), along_mm)))
        for plane, along_mm in zip(zip(*lines, strict=True), shown.pixel_mm[::-1], strict=True)
        for cut in np.stack(plane, axis=1)
    ]
