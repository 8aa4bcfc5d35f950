"""Model-labelled rankings that teach the scorer with a reference that a lost lesion is worse than a mild fault."""

import cv2
import numpy as np

from reconiq.perception.display import CT_WINDOWS, WHITE, tissue_level
from reconiq.volume import Image, Modality, Units
from reconiq_training.perceptual.augmentation import posed
from reconiq_training.perceptual.rankings import Candidate, Labels, Picture, Ranking, preference_of_gap

LESIONS = "lesions"  # the start of the kind of each candidate of such a ranking
# These ranges are our choice. Contrasts and noise are shares of the range from black to white.
_COUNTS, _CONTRASTS, _DIAMETERS_SHARE = (4, 24), (0.025, 0.07), (0.009, 0.02)
_FAINT_NOISE, _MILD_BLUR_PIXELS = (0.003, 0.008), (0.5, 1.0)
# The score that training aims for, in log-odds from the reference. Only the differences matter.
_WANTED = {"noise": -0.5, "blur": -3.0, "halved": -3.0, "some lost": -5.5, "lost": -7.0}
_LEAST_COUNTED_GAP = 2.5


def lesion_ladder(subject: str, picture: Picture, seed: int) -> Ranking[Picture]:
    """A slice with faint lesions as the reference, against copies that lose them, and copies with a mild fault."""
    rng = np.random.default_rng(seed)
    image, shown, _ = posed(picture, seed)
    white = _white(picture)
    first, second = (white * _lesions(image, shown.units, rng) for _ in range(2))
    reference = image + first + second
    noise = np.float32(white * rng.uniform(*_FAINT_NOISE)) * rng.standard_normal(image.shape, np.float32)
    copies = {
        "noise": reference + noise,
        "blur": cv2.GaussianBlur(reference, (0, 0), rng.uniform(*_MILD_BLUR_PIXELS)),
        "halved": image + (first + second) / 2,
        "some lost": image + first,
        # The loss must not be hidden by a faint fault elsewhere.
        "lost": image + noise * rng.integers(2),
    }
    candidates = [
        Candidate(
            subject, [Picture(np.asarray(copy, np.float32), shown, reference)], kind=f"{LESIONS} {name}"
        )
        for name, copy in copies.items()
    ]
    wanted = np.array([_WANTED[name] for name in copies])
    gap = wanted[:, None] - wanted
    verdict = np.where(np.abs(gap) >= _LEAST_COUNTED_GAP, np.sign(gap), 0)
    return Ranking(candidates, preference_of_gap(gap), verdict, Labels.MODEL)


def _white(picture: Picture) -> float:
    """The range of values from black to white."""
    if picture.shown.units is Units.HU:
        return CT_WINDOWS[picture.shown.anatomy].width
    return WHITE if picture.shown.modality is Modality.CT else 2 * tissue_level(picture.image)


def _lesions(image: Image, units: Units, rng: np.random.Generator) -> Image:
    """Dark and bright discs with soft edges, at random places inside the tissue."""
    tissue = image > (-900 if units is Units.HU else 0.3 * tissue_level(image))
    places = np.argwhere(cv2.erode(tissue.view(np.uint8), np.ones((11, 11), np.uint8)))
    discs = np.zeros(image.shape, np.float32)
    for row, column in rng.choice(places, rng.integers(*_COUNTS) // 2) if len(places) else ():
        radius = max(2, round(rng.uniform(*_DIAMETERS_SHARE) * max(image.shape) / 2))
        cv2.circle(discs, (int(column), int(row)), radius, rng.choice([-1, 1]) * rng.uniform(*_CONTRASTS), -1)
    return np.asarray(cv2.GaussianBlur(discs, (0, 0), 1), np.float32)
