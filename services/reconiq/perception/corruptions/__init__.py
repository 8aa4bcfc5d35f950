"""Damage of known kind and severity, for ranking pairs and for training.

Severity runs from 0 (none) to 1 (plainly non-diagnostic). With generators in the same state, a greater
severity gives more of the same damage.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconiq.choices import choice
from reconiq.errors import InvalidInput
from reconiq.perception.corruptions import ct, mr
from reconiq.perception.display import least_squares_gain
from reconiq.report import Anatomy
from reconiq.volume import Image, Modality

Recipe = Mapping[str, float]

# Corruptions are applied in the order in which they arise: patient, acquisition, reconstruction, archive.
CORRUPTIONS: dict[Modality, dict[str, Callable[..., NDArray[Any]]]] = {
    Modality.MR: {
        "bias_field": mr.bias_field,
        "motion": mr.motion,
        "ghosting": mr.ghosting,
        "noise": mr.noise,
        "zipper": mr.zipper,
        "spike": mr.spike,
        "ripple": mr.ripple,
        "undersampling": mr.undersampling,
        "ringing": mr.ringing,
        "apodization": mr.apodization,
        "wavelet_compression": mr.wavelet_compression,
    },
    Modality.CT: {
        "streaks": ct.streaks,
        "low_dose": ct.low_dose,
        "noise": ct.noise,
        "blur": ct.blur,
        "over_smoothing": ct.over_smoothing,
    },
}


def corrupt(
    image: NDArray[Any],
    modality: Modality | str,
    recipe: Recipe,
    rng: np.random.Generator,
    anatomy: Anatomy | str = Anatomy.UNKNOWN,
) -> Image:
    """Corrupt one (row, column) slice. The recipe gives a severity for each named corruption.

    CT is in HU. MR may be complex, and comes back as a magnitude, scaled to lie nearest to the original's.
    The modality and anatomy may be given as text, such as "CT" and "chest".
    """
    modality, anatomy = choice(Modality, modality), choice(Anatomy, anatomy)
    kinds = CORRUPTIONS[modality]
    for name, severity in recipe.items():
        if name not in kinds:
            raise InvalidInput(f"{modality} has no corruption {name!r}; choose from {', '.join(kinds)}")
        if not 0 <= severity <= 1:
            raise InvalidInput(f"the severity of {name} must be 0 to 1, not {severity}")
    steps = [(damage, recipe[name]) for name, damage in kinds.items() if recipe.get(name)]
    if modality is Modality.CT:
        result = image.astype(np.float32)
        for damage, severity in steps:
            result = damage(result, severity, rng, ct.HEAVY_NOISE_HU[anatomy]).astype(np.float32)
        return result
    result = image.astype(np.complex64)
    for damage, severity in steps:
        result = damage(result, severity, rng).astype(np.complex64)
    magnitude = np.abs(result)
    return magnitude * np.float32(least_squares_gain(magnitude, np.abs(image)))


def random_recipe(modality: Modality | str, rng: np.random.Generator) -> dict[str, float]:
    """One to three corruptions at random. The more there are, the milder each one is."""
    kinds = list(CORRUPTIONS[choice(Modality, modality)])
    names = rng.choice(kinds, size=rng.integers(1, 4), replace=False)
    return {str(name): float(rng.uniform(0.1, 1) / np.sqrt(len(names))) for name in names}
