"""The contrast kept, d′ and the threshold, from what a set of images shows round each lesion.

Each function takes a `Sighting` for each scan, and weighs the scans by their numbers of lesions.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reconiq.errors import Unmeasurable
from reconiq.measures.common.frequencies import radial_per_mm
from reconiq.measures.common.intervals import clustered, half_width
from reconiq.measures.ct.dprime import eye_filter
from reconiq.measures.thresholds.patches import clutter_of, levelled
from reconiq.measures.thresholds.search import SEEN_AUC, find_threshold
from reconiq.measures.thresholds.sphere import Decide
from reconiq.probing.planting import Layout
from reconiq.probing.tissue import Sites, local_signal, windows_at
from reconiq.report import Measure
from reconiq.volume import FloatArray, Image

_FEWEST_FOR_THRESHOLD = 50
_LEAST_NOISE_SHARE = 1e-6  # of the tissue's level; less is only rounding


def npwe_template(lesion: FloatArray, pixel_mm: tuple[float, float]) -> FloatArray:
    """The weights that the observer of d′ gives to the pixels round a lesion, or round each of several."""
    shape = lesion.shape[-2:]
    return np.fft.irfft2(np.fft.rfft2(lesion) * eye_filter(radial_per_mm(shape, pixel_mm)) ** 2, shape)


def share_kept(response: FloatArray, lesion: FloatArray) -> FloatArray:
    """The projection of each (..., row, column) response on the lesion that caused it, as a share of the lesion."""
    return np.asarray((response * lesion).sum(axis=(-2, -1)) / (lesion**2).sum(axis=(-2, -1)))


@dataclass
class Sighting:
    """What one scan shows of the lesions of one size, with or without the method. MR is in percent.

    plain: the (slice, row, column) images without lesions.
    responses: by contrast, for each round, the (lesion, row, column) change that the lesions made.
    patches: by contrast, for each round, the lesions as the learned observer takes them.
    """

    layout: Layout
    plain: Image
    is_relative: bool
    responses: dict[float, list[Image]] = field(default_factory=dict)
    patches: dict[float, list[Image]] = field(default_factory=dict)

    def windows(self, images: Image, sites: Sites) -> Image:
        places = self.layout.places
        windows = windows_at(images, sites, places.window)
        if self.is_relative:
            windows *= 100 / local_signal(self.plain, sites, places)[:, None, None]
        return windows

    def resampled(self, images: Image, sites: Sites) -> Image:
        resampler = self.layout.places.resampler
        return levelled(resampler(windows_at(images, sites, resampler.window)), self.is_relative)

    def response(self, contrast: float) -> FloatArray:
        return np.concatenate(self.responses[contrast], dtype=float)


class Estimate(NamedTuple):
    """A value, and for each independent source of error the influence of each sample on it, with its cluster."""

    value: float
    influences: list[FloatArray]
    clusters: list[NDArray[np.intp]]

    def measure(self, least: float = -np.inf) -> Measure:
        margin = half_width(*map(clustered, self.influences, self.clusters))
        return Measure(*np.maximum(self.value + np.array([0, -margin, margin]), least))

    def over(self, other: "Estimate") -> "Estimate":
        """The ratio of two estimates from the same samples, in which the errors that they share cancel."""
        ratio = self.value / other.value
        pairs = zip(self.influences, other.influences, strict=True)
        return Estimate(ratio, [(own - ratio * its) / other.value for own, its in pairs], self.clusters)


def contrast_kept(after: list[Sighting], before: list[Sighting], contrast: float) -> Measure:
    """The mean share of each lesion that comes through the method."""
    shares = np.concatenate(
        [share_kept(a.response(contrast), b.response(contrast)) for a, b in zip(after, before, strict=True)]
    )
    return Estimate(shares.mean(), [shares], [_lesion_clusters(after)]).measure()


def dprime(sightings: list[Sighting], contrast: float) -> Estimate:
    """The observer's mean response to a lesion, over the SD of its response to the even places without one."""
    signals, noises = zip(*(_dprime_samples(each, contrast) for each in sightings), strict=True)
    lesions, places = sum(map(len, signals)), sum(map(len, noises))
    # An error in the noise's variance moves a scan's d′ by half as much, and the mean by that scan's weight.
    from_noise = [
        -(noise**2 - 1) / 2 * signal.sum() / lesions * places / len(noise)
        for signal, noise in zip(signals, noises, strict=True)
    ]
    return Estimate(
        float(np.concatenate(signals).mean()),
        [np.concatenate([each - each.mean() for each in signals]), np.concatenate(from_noise)],
        [_lesion_clusters(sightings), _joined([each.layout.places.clusters for each in sightings])],
    )


def _dprime_samples(sighting: Sighting, contrast: float) -> tuple[FloatArray, FloatArray]:
    """The observer's responses to each lesion and to each place without one, in units of the latter's SD."""
    places = sighting.layout.places
    pixel_mm, responses = places.resampler.pixel_mm, sighting.response(contrast)
    backgrounds = sighting.windows(sighting.plain, places.sites).reshape(len(places.sites), -1)
    templates = npwe_template(_made_round(responses, pixel_mm), pixel_mm).reshape(len(responses), -1)
    template = templates.mean(axis=0)
    if not template.any():
        return np.zeros(len(responses)), np.zeros(len(backgrounds))
    # Each lesion is sought with the template of the others, or chance would pass for signal.
    others = template + (template - templates) / (len(templates) - 1)
    signal = (others * responses.reshape(others.shape)).sum(axis=1)
    noise = backgrounds @ template
    noise -= noise.mean()
    if (sd := noise.std()) <= _LEAST_NOISE_SHARE * np.linalg.norm(template) * np.abs(backgrounds).mean():
        raise Unmeasurable("the even tissue holds no noise to judge a lesion against")
    return signal / sd, noise / sd


def _made_round(windows: FloatArray, pixel_mm: tuple[float, float]) -> FloatArray:
    """The nearest radially symmetric windows, as a report's d′ assumes. This also averages away most noise."""
    down, across = (
        size * (np.arange(side) - side // 2) for side, size in zip(windows.shape[1:], pixel_mm, strict=True)
    )
    rings = np.hypot(down[:, None], across).ravel() / max(pixel_mm)
    basis = np.maximum(1 - np.abs(rings[:, None] - np.arange(int(rings.max()) + 2)), 0)
    flat = windows.reshape(len(windows), -1)
    return np.asarray((flat @ np.linalg.pinv(basis).T @ basis.T).reshape(windows.shape))


def threshold(sightings: list[Sighting], depths: list[float], decide: Decide, unit: str) -> Measure:
    """The depth of a dark lesion at which the learned observer's AUC is 0.9, from lesions of these depths."""
    clusters = _lesion_clusters(sightings)
    if len(clusters) < _FEWEST_FOR_THRESHOLD:
        raise Unmeasurable(f"needs {_FEWEST_FOR_THRESHOLD} lesions, and there are {len(clusters)}")
    rungs = np.array([0, *depths])
    decisions = np.concatenate([_decisions(each, depths, decide) for each in sightings], axis=1)
    ordered, ranks = np.sort(decisions), decisions.argsort().argsort()

    def at(depth: float) -> FloatArray:
        # Quantiles are interpolated. Blending each lesion's own decisions would average a random method's noise.
        upper = int(np.clip(rungs.searchsorted(depth), 1, len(depths)))
        share = (depth - rungs[upper - 1]) / (rungs[upper] - rungs[upper - 1])
        blend = (1 - share) * ordered[upper - 1] + share * ordered[upper]
        return np.asarray(blend[ranks[upper - (share < 0.5)]])

    try:
        return find_threshold(at, clusters, depths[0], depths[-1])
    except Unmeasurable:
        raise Unmeasurable(
            f"no lesion planted, down to -{depths[-1]:g} {unit}, reaches an AUC of {SEEN_AUC}"
        ) from None


def _decisions(sighting: Sighting, depths: list[float], decide: Decide) -> Image:
    """(depth, lesion), with the same places without lesions first."""
    absent = sighting.resampled(sighting.plain, sighting.layout.places.sites)
    if not (clutter := clutter_of(absent)) > 1e-3:
        raise Unmeasurable("the even tissue holds no noise to judge a lesion against")
    patches = [absent[sighting.layout.chosen], *(np.concatenate(sighting.patches[-each]) for each in depths)]
    return np.array([decide(each / np.float32(clutter)) for each in patches])


def _lesion_clusters(sightings: list[Sighting]) -> NDArray[np.intp]:
    return _joined([each.layout.places.clusters[each.layout.chosen] for each in sightings])


def _joined(clusters: list[NDArray[np.intp]]) -> NDArray[np.intp]:
    """The labels of several scans' clusters, made distinct from scan to scan."""
    return np.concatenate([each * len(clusters) + index for index, each in enumerate(clusters)])
