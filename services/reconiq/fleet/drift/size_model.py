"""What a measure is expected to be for a patient of a given size, and how sure that is.

Noise grows exponentially with diameter at a fixed tube current, slowly under modulation, and fast again
once the tube reaches its limit. So the model is a line that may bend, with a Gaussian prior on each bend:
beyond the sizes that it has seen it grows unsure, rather than wrong.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reconiq.volume import FloatArray

CLIP_SD = 2.5  # a hip implant or arms left down count for no more than this
_KNOT_STEP_MM = 30.0
_KNOTS_MM = np.arange(120, 481, _KNOT_STEP_MM)
_SLOPE_PRIOR = 25.0  # SD of the rise from one knot to the next, in units of the least scatter
_BEND_PRIOR = 7.0  # SD of the change in that rise at a knot; a tube reaching its limit is about twice this
_ROUNDS, _TOLERANCE = 20, 0.005


@dataclass(frozen=True)
class SizeModel:
    """typical_mm: the median diameter, or None where size is not known (MR) and the model is a constant.
    sd: the scatter between exams of one size, after clipping.
    """

    typical_mm: float | None
    coefficients: FloatArray
    covariance: FloatArray
    sd: float
    degrees_of_freedom: float

    @classmethod
    def fit(
        cls, diameters_mm: FloatArray, values: FloatArray, *, least_sd: float, fewest: int
    ) -> Self | None:
        """Huber's joint estimate of location and scale. NaN is absent; None if under `fewest` remain."""
        known = np.isfinite(values)
        sized = known & np.isfinite(diameters_mm)
        typical_mm = float(np.median(diameters_mm[sized])) if 2 * sized.sum() > known.sum() else None
        used = known if typical_mm is None else sized
        if used.sum() < fewest:
            return None
        design, values = _design(diameters_mm[used], typical_mm), values[used]
        prior_sd = np.array([np.inf, _SLOPE_PRIOR, *[_BEND_PRIOR] * len(_KNOTS_MM)])[: design.shape[1]]

        sd = max(least_sd, float(np.std(values)))
        weights = np.ones(len(values))
        for round_number in range(_ROUNDS):
            information = (design.T * weights) @ design
            inverse = np.linalg.inv(information + np.diag((sd / (prior_sd * max(least_sd, sd / 3))) ** 2))
            coefficients = inverse @ (design.T @ (weights * values))
            residuals = values - design @ coefficients
            weights = CLIP_SD * sd / np.maximum(np.abs(residuals), CLIP_SD * sd)
            freedom = max(1.0, len(values) - float(np.sum(inverse * information)))
            before, sd = sd, max(least_sd, float(np.sqrt(np.sum((weights * residuals) ** 2) / freedom)))
            if abs(sd - before) < _TOLERANCE * sd and round_number:
                break
        return cls(typical_mm, coefficients, inverse * sd**2, sd, freedom)

    @property
    def typical_value(self) -> float:
        return float(self.coefficients[0])

    def design(self, diameters_mm: FloatArray) -> FloatArray:
        return _design(diameters_mm, self.typical_mm)

    def expected(self, diameters_mm: FloatArray) -> FloatArray:
        return self.design(diameters_mm) @ self.coefficients

    def variance(self, design: FloatArray) -> FloatArray:
        """Of the expected value, for each row of `design`, or for each weighted mean of rows."""
        return np.sum(design @ self.covariance * design, axis=-1)


def _design(diameters_mm: FloatArray, typical_mm: float | None) -> FloatArray:
    """A constant, a slope, and a hinge at each knot that opens away from the typical size."""
    constant = np.ones((len(diameters_mm), 1))
    if typical_mm is None:
        return constant
    column = diameters_mm[:, None]
    hinges = np.maximum(0, (column - _KNOTS_MM) * np.where(typical_mm < _KNOTS_MM, 1, -1))
    return np.hstack([constant, (column - typical_mm) / _KNOT_STEP_MM, hinges / _KNOT_STEP_MM])
