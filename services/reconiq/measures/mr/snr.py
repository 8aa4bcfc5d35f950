"""The signal-to-noise ratio of an MR series: the median, over the tissue, of local signal over local noise SD."""

import cv2
import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.common.intervals import (
    assumed,
    block_labels,
    clustered,
    positive_measure,
    slice_sampling_error,
)
from reconiq.measures.common.scan import once_per_scan
from reconiq.measures.mr.band import NYQUIST, Band, bands
from reconiq.measures.mr.marks import marks
from reconiq.measures.mr.noise import Noise, measure_noise
from reconiq.measures.mr.scan import MrScan
from reconiq.measures.mr.slices import Air, MrSlice
from reconiq.report import Anatomy, Curve, Evidence, Finding, Measure
from reconiq.volume import Mask

# The median is over tissue above this share of the bright level, which takes in muscle beside fat. A limit of 0.25
# cuts through the muscle, so that the result depends more on the patient's build.
TISSUE_SHARE = 0.12
_OVER_AIR = 1.5  # It is also this many times brighter than a noisy background.
# Where the median patch has this many times the fine detail of the flat ones, the image is not of a uniform object.
_TEXTURED_RISE = 2.5
# Anatomy with fewer acquired voxels across it than this has no patch that is flat. On a real head with 58, the
# estimate was half the true SNR.
_FEWEST_VOXELS_ACROSS = 100
_MOST_ANATOMY_SHARE = 0.5
_MOST_TILT = (
    7  # Real heads give up to 4, and the ripple that compressed sensing leaves in place of noise gives 12.
)
_LEAST_SD_IN_STEPS = 0.4  # Rounding alone gives an SD of 0.29 of the step between grey levels.
_METHOD_ERROR = assumed(0.055)  # of the logarithm, against the two-image method on real phantoms
# Texture that looks like noise can only lower the estimate, so the interval's upper end is raised by this power of
# the rise in detail.
_TEXTURE_ALLOWANCE = 0.15
_BLOCKS_ACROSS = (
    10  # Patches overlap, so their errors are pooled in blocks, of which this many span the image.
)


def snr(scan: MrScan) -> Finding:
    """The SNR, with its value in each sampled slice and the flat patches in which the noise was read."""
    slices, noise = scan.slices, checked_noise(scan)
    sd = cv2.resize(noise.sd, slices[0].coarse.shape[::-1])
    ratios = [(each.coarse / sd)[_counted(each)] for each in slices]
    by_slice = np.array([np.median(each) for each in ratios])
    blocks = block_labels(
        noise.places[:, 0], noise.places[:, 1:] / max(slices[0].image.shape), 1 / _BLOCKS_ACROSS
    )
    even = positive_measure(
        float(np.median(np.concatenate(ratios))),
        _METHOD_ERROR,
        clustered(noise.powers, blocks).scaled(0.5),
        slice_sampling_error(np.log(by_slice)),
    )
    indices, values = zip(
        *sorted(zip((each.index for each in slices), by_slice.tolist(), strict=True)), strict=True
    )
    return Finding(
        Measure(even.value, even.low, even.high * max(noise.rise, 1) ** _TEXTURE_ALLOWANCE),
        Evidence(
            profiles={"snr": Curve([*map(float, indices)], [round(value, 2) for value in values])},
            sites={"noise": marks(scan, noise.places)},
        ),
    )


@once_per_scan
def checked_noise(scan: MrScan) -> Noise:
    """The noise in the sampled slices. This raises `Unmeasurable` if it cannot be told from the anatomy."""
    filters = bands(scan)
    noise = measure_noise(scan.slices, filters)
    _check(noise, scan, filters)
    return noise


def _counted(mr_slice: MrSlice) -> Mask:
    """The cells over which the median is taken. Unlike the body's outline, they hardly change as the noise grows."""
    coarse, air = mr_slice.coarse, mr_slice.air
    counted = coarse > TISSUE_SHARE * mr_slice.bright
    if mr_slice.background is Air.NOISE:
        return mr_slice.tissue | counted & (coarse > _OVER_AIR * np.median(coarse[air]))
    return counted & mr_slice.body


def _check(noise: Noise, scan: MrScan, filters: tuple[Band, Band]) -> None:
    """Raise `Unmeasurable` if what was read as noise may be something else."""
    widest = max(scan.slices, key=lambda each: each.body.sum())
    rows, columns = np.nonzero(widest.tissue)
    levels = np.unique(widest.image[rows * widest.cell, columns * widest.cell])
    if len(levels) < 2 or np.median(noise.sd) < _LEAST_SD_IN_STEPS * np.diff(levels).min():
        raise Unmeasurable("the noise is smaller than the step between the image's grey levels")
    voxels_per_pixel = np.prod([min(each.f50 / NYQUIST, 1) for each in filters])
    # Speckle hides the outermost cells of the body.
    outline = ~widest.air if widest.background is Air.SPECKLED else widest.body
    across = np.sqrt(outline.sum() * voxels_per_pixel) * widest.cell
    # A low rise alone proves nothing, since a coarse brain may be equally textured everywhere.
    uniform = noise.rise <= _TEXTURED_RISE and scan.anatomy is Anatomy.PHANTOM
    if across < _FEWEST_VOXELS_ACROSS and not uniform:
        raise Unmeasurable(
            f"the anatomy is only about {across:.0f} voxels across, so no region of it is even enough to show the noise"
        )
    if noise.anatomy_share > _MOST_ANATOMY_SHARE or noise.tilt > _MOST_TILT:
        raise Unmeasurable("structure or artefacts outweigh the noise even in the most even regions")
