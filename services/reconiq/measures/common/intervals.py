"""95% intervals for statistics whose samples come in correlated groups, such as overlapping ROIs.

Each source of error is a `Spread`, and `half_width` combines independent ones.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reconiq.measures.common.student import t_quantile
from reconiq.report import Measure
from reconiq.volume import FloatArray

_FEWEST_DEGREES = 4  # our choice, which keeps the interval of a very short series usable


class Spread(NamedTuple):
    """One source of error: its estimated variance, and the degrees of freedom of that estimate."""

    variance: float
    degrees_of_freedom: float

    def scaled(self, factor: float) -> "Spread":
        """The error of the same quantity after it is multiplied by `factor`."""
        return Spread(self.variance * factor**2, self.degrees_of_freedom)


def block_labels(slices: NDArray[np.integer], centres_mm: FloatArray, block_mm: float) -> NDArray[np.intp]:
    """Label each sample with its cluster, which is a square block of side `block_mm` in one slice.

    `slices` is (sample,), and `centres_mm` is (sample, 2). The slice and the block's row and column are packed
    into one integer, which allows 1,024 blocks along each axis.
    """
    return np.c_[slices, centres_mm // block_mm].astype(np.intp) @ [1 << 20, 1 << 10, 1]


def clustered(influence: FloatArray, clusters: NDArray[np.integer]) -> Spread:
    """The cluster-robust variance of a mean, from each sample's influence on it and its cluster's label.

    Samples may be correlated within a cluster, as overlapping patches are, but not between clusters.
    """
    _, labels = np.unique(clusters, return_inverse=True)
    totals = np.bincount(labels, influence - influence.mean())
    degrees = max(len(totals) - 1, 1)
    return Spread(float(totals @ totals) / len(influence) ** 2 * (1 + 1 / degrees), degrees)


def jackknifed(replicates: FloatArray) -> Spread:
    """The jackknife variance of a statistic, from its values with each group of samples left out in turn."""
    return Spread(float(np.var(replicates)) * (len(replicates) - 1), len(replicates) - 1)


def slice_sampling_error(along: FloatArray) -> Spread:
    """The variance of a mean over evenly spaced slices, which a rescan would put elsewhere in the patient.

    `along` holds one value for each slice, in order. A linear trend moves the mean by up to half of one step's
    change either way, and such a uniform shift has a variance of 1/12 of its range squared. Departures from
    the trend are sampled afresh, and are estimated from second differences.
    """
    bends = np.diff(along, 2)
    trend, rough = (along[-1] - along[0]) ** 2 / 12, bends @ bends / 12
    return Spread(float(trend + rough) / len(along) ** 2, max(len(along) - 1, _FEWEST_DEGREES))


def half_width(*spreads: Spread) -> float:
    """Half a 95% interval for a sum of independent errors: Student's t, by Welch and Satterthwaite."""
    variance = sum(spread.variance for spread in spreads)
    if variance < 1e-30:
        return 0.0
    degrees = variance**2 / sum(spread.variance**2 / spread.degrees_of_freedom for spread in spreads)
    return t_quantile(degrees) * variance**0.5


def assumed(sd: float) -> Spread:
    """An error whose standard deviation is known or assumed, so that it is nearly Gaussian."""
    return Spread(sd**2, 30)


def log_spread(measure: Measure) -> Spread:
    """The error of a positive measure's logarithm that its interval stands for."""
    return assumed(float(np.log(measure.high / measure.low)) / 2 / half_width(assumed(1)))


def positive_measure(value: float, *log_spreads: Spread) -> Measure:
    """A positive quantity with its interval, from the independent errors of its logarithm."""
    factor = np.exp(half_width(*log_spreads))
    return Measure(value, value / factor, value * factor)
