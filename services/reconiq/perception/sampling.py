"""Choosing the images on which the perceptual quality of a series is scored."""

from dataclasses import replace

from reconiq.measures.common.scan import Scan
from reconiq.measures.common.survey import Survey
from reconiq.measures.mr.scan import MrScan
from reconiq.perception.view import Presentation
from reconiq.volume import Image, Modality

# These numbers are our choice, which trades the width of the interval against time. A long MR series gets
# more slices, because each has fewer pixels than a CT slice and the anatomy changes more along it.
_SAMPLED_SLICES, _SAMPLED_OF_LONG_MR = 6, 12
_LONG_SERIES_SLICES = 64
_REFORMATS_PER_PLANE = 6
_SAMPLED_RUINED = 4


def upright_presentation(scan: Scan) -> Presentation:
    """The modality, units, anatomy and spacing of the scan's slices after `Survey.upright`."""
    volume = scan.volume
    pixel_mm = scan.survey.pose.pixel_mm(volume.spacing) if volume.spacing else None
    return Presentation(volume.modality, volume.units, scan.anatomy, pixel_mm)


def sampled_slices(survey: Survey) -> list[int]:
    """Pick indices evenly through the series. The survey's outliers are not typical, so they are left out."""
    typical = [index for index in survey.occupied if index not in survey.outliers]
    long_mr = survey.volume.modality is Modality.MR and len(survey.indices) >= _LONG_SERIES_SLICES
    return survey.sample(_SAMPLED_OF_LONG_MR if long_mr else _SAMPLED_SLICES, typical)


def unusual_slices(survey: Survey) -> dict[int, float]:
    """The outliers and a sample of the ruined slices, each with the number of slices that it stands for."""
    ruined = [index for index in survey.indices if index in survey.ruined]
    picks = survey.sample(_SAMPLED_RUINED, ruined) if ruined else []
    outliers = {index: 1.0 for index in survey.outliers if index not in survey.ruined}
    return outliers | {index: len(ruined) / len(picks) for index in picks}


def cuts_across(scan: Scan) -> list[tuple[Image, Presentation]]:
    """Reformat a nearly isotropic MR volume in its two other planes, since its artefacts run in any direction.

    The list is empty for any other scan.
    """
    if not isinstance(scan, MrScan):
        return []
    shown = upright_presentation(scan)
    reformats = scan.reformats(sampled_slices(scan.survey), _REFORMATS_PER_PLANE)
    return [(image, replace(shown, pixel_mm=pixel_mm)) for image, pixel_mm in reformats]
