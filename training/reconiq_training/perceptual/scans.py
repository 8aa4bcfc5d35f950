"""Clean slices to corrupt, from folders of scans."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from reconiq.measures.common.scan import Scan
from reconiq.measures.scans import scan_of
from reconiq.perception.display import CT_WINDOWS, WHITE
from reconiq.perception.sampling import cuts_across, sampled_slices, upright_presentation
from reconiq.perception.view import CT_PIXEL_MM, SIDE_WITHOUT_SPACING, Presentation
from reconiq.reading import read
from reconiq.report import Anatomy
from reconiq.volume import Modality, Units, Volume
from reconiq_training.perceptual.patients import Mention
from reconiq_training.perceptual.rankings import Picture

_SKULL_SHARE = 0.035  # a displayed CT image with a larger share of white pixels is taken to be a head


class CleanSlice(NamedTuple):
    subject: str
    cohort: str
    picture: Picture


def clean_slices(folder: Path, modality: Modality, per_series: int = 12) -> Iterator[CleanSlice]:
    """Slices of every series under a folder. A chest is also shown in the soft-tissue window.

    Each folder of MR is a cohort of its own, since a phantom need not score as a spine does.
    """
    cohort = f"scans of {folder}" if modality is Modality.MR else "scans"
    for mention, volume in series_under(folder, modality):
        subject, scan = mention.subject, scan_of(volume)
        for picture in map(corruptible, in_every_plane(scan, scan.survey.sample(per_series))):
            yield CleanSlice(subject, cohort, picture)
            if picture.shown.anatomy is Anatomy.CHEST:
                soft = replace(picture.shown, anatomy=Anatomy.ABDOMEN)
                yield CleanSlice(subject, cohort, picture._replace(shown=soft))


def series_under(folder: Path, modality: Modality) -> Iterator[tuple[Mention, Volume]]:
    """Each series of this modality under a folder, with what is known of its patient."""
    for found in read(folder, modality=modality):
        if found.volume is None or found.volume.modality is not modality:
            continue
        source = Path(found.source or "")
        # The source's path is not given as a clue, because a folder may hold several patients.
        if found.patient:
            yield Mention(found.patient, "", [], [found.patient]), found.volume
        else:  # the subject is the file's name without its last part: `sub-01` for `sub-01_T1w.nii`
            label = re.sub(r"[-_][A-Za-z]\w*$", "", source.name.split(".")[0])
            if label.isdigit() and source.suffix.lower() == ".png":  # numbered slices in a patient's folder
                label = source.parent.name
            yield Mention(label, label, [source]), found.volume


def as_served(scan: Scan, reference: Scan | None = None) -> list[Picture]:
    """The slices that scoring takes from a series."""
    if reference is None:
        return in_every_plane(scan, sampled_slices(scan.survey))
    survey, shown = scan.survey, upright_presentation(scan)
    return [
        Picture(survey.upright(survey.image(index)), shown, survey.upright(reference.survey.image(index)))
        for index in sampled_slices(survey)
    ]


def in_every_plane(scan: Scan, indices: list[int]) -> list[Picture]:
    """The slices at `indices`, and reformats in the other two planes if the volume is fine enough for them."""
    survey, shown = scan.survey, upright_presentation(scan)
    acquired = [Picture(survey.upright(survey.image(index)), shown) for index in indices]
    return acquired + [Picture(*cut) for cut in cuts_across(scan)]


def corruptible(picture: Picture) -> Picture:
    """A windowed CT image mapped back to plausible HU. Any other picture is returned unchanged.

    A real scan has its noise and artefacts before the display window clips it, so corruptions are added in HU.
    """
    grey, shown, _ = picture
    if (shown.modality, shown.units) != (Modality.CT, Units.DISPLAY):
        return picture
    # The window is guessed from the share of white pixels. Only the brain window saturates many: the whole skull.
    anatomy = Anatomy.HEAD if np.mean(grey >= WHITE) > _SKULL_SHARE else Anatomy.ABDOMEN
    window = CT_WINDOWS[anatomy]
    hu = window.black + grey * np.float32(window.width / WHITE)
    # Clipped regions become bone or air, by 150 HU for each pixel of depth and up to 850 HU beyond the window.
    for sign, clipped in ((1, grey >= WHITE), (-1, grey <= 0)):
        depth = cv2.distanceTransform(clipped.astype(np.uint8), cv2.DIST_L2, 3)
        hu += sign * np.clip(150 * (depth - 1), 0, 850)
    # With this pixel size, the scorer resamples the image to the same matrix as it would the displayed original.
    pixel_mm = CT_PIXEL_MM[anatomy] * SIDE_WITHOUT_SPACING[Modality.CT] / max(grey.shape)
    return Picture(hu, Presentation(Modality.CT, Units.HU, anatomy, (pixel_mm, pixel_mm)))
