"""The ACR's percent integral uniformity of an MR phantom."""

import cv2
import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.common.intervals import Spread, assumed, half_width
from reconiq.measures.mr.scan import MrScan
from reconiq.measures.mr.slices import cell_means, grown
from reconiq.measures.phantom import acr
from reconiq.measures.phantom.flood import flood_of
from reconiq.measures.phantom.outline import circle, dotted, filled
from reconiq.report import Evidence, Finding, Measure
from reconiq.volume import Image, Mask

_PLACEMENT_MM = 2  # We take it that the phantom lies about this far from where it will lie next time.
_FEWEST_SMALL_REGIONS = 4  # A large region must have room for this many small ones.
_MOST_CLIPPED_SHARE = 0.02


def uniformity_percent(scan: MrScan) -> Finding:
    """100 × (1 − (high − low) / (high + low)), from the brightest and darkest 1 cm² within the large region."""
    section, region, edges, is_acr = flood_of(scan)
    # Fine pixels are merged into ones of about 1 mm, which changes no mean and bounds the work.
    merged = max(1, min(int(1.05 / max(scan.pixel_mm)), *section.image.shape))
    image, pixel_mm = cell_means(section.image, merged), merged * np.array(scan.pixel_mm)
    region = (region + 0.5) / merged - 0.5
    radii = acr.SMALL_REGION_RADIUS_MM / pixel_mm
    large = filled(region, image.shape)
    if large.sum() < _FEWEST_SMALL_REGIONS * np.pi * radii.prod() or radii.min() < 1:
        raise Unmeasurable("the phantom is too small, or its pixels too large, for regions of 1 cm²")
    liquid = image[large]
    if liquid.min() < liquid.max() and (liquid == image.max()).mean() > _MOST_CLIPPED_SHARE:
        raise Unmeasurable(
            "the phantom's signal is clipped at the top of the scale, which hides its variation"
        )
    rows, columns = np.ogrid[tuple(slice(-int(radius), int(radius) + 1) for radius in radii)]
    disc = (np.hypot(rows / radii[0], columns / radii[1]) <= 1).astype(np.uint8)
    means = np.asarray(cv2.filter2D(image, -1, disc / disc.sum(dtype=np.float32)), np.float32)
    # A small region lies wholly in the large one, and clear of any notch or air bubble.
    clear = ~section.in_pixels(grown(edges, 1))[merged // 2 :: merged, merged // 2 :: merged][
        : len(image), : image.shape[1]
    ]
    within = cv2.erode(large.view(np.uint8), disc).view(bool)
    centres = within & clear
    shifts = np.maximum(1, np.rint(_PLACEMENT_MM / pixel_mm)).astype(int)
    moved = [np.roll(within, sign * shifts[axis], axis) & clear for axis in (0, 1) for sign in (-1, 1)]
    if not all(each.any() for each in (centres, *moved)):
        raise Unmeasurable("the phantom has no room for a region of 1 cm² that is clear of its edges")

    value, low, high, places = _integral_uniformity(means, centres)
    placement = np.mean([(_integral_uniformity(means, each)[0] - value) ** 2 for each in moved])
    slope = (
        200 * np.hypot(low, high) / (low + high) ** 2
    )  # of the uniformity, against the error of either mean
    noise = slope * _noise_of_means(means, centres, disc.shape[1])
    margin = half_width(Spread(float(placement), len(moved)), assumed(float(noise)))

    outlines = np.vstack([dotted(region, 72), *(circle(np.array(place), radii, 10) for place in places)])
    field_t = scan.volume.acquisition.field_strength_t
    return Finding(
        Measure(value, value - margin, value + margin),
        Evidence(sites={"uniformity": scan.sites(section.index, (outlines + 0.5) * merged - 0.5)}),
        verdict=acr.uniformity_verdict(value, field_t) if is_acr else acr.OTHER_PHANTOM,
    )


def _integral_uniformity(means: Image, centres: Mask) -> tuple[float, float, float, list[tuple[int, ...]]]:
    """The uniformity in percent, the lowest and highest mean, and the row and column of each."""
    low, high, *places = cv2.minMaxLoc(means, centres.view(np.uint8))
    return 100 * (1 - (high - low) / (high + low)), low, high, [tuple(place)[::-1] for place in places]


def _noise_of_means(means: Image, centres: Mask, step: int) -> float:
    """The SD of a small region's mean, from second differences between regions that do not overlap."""
    bends = np.diff(np.where(centres, means, np.nan)[::step, ::step], 2)
    bends = bends[np.isfinite(bends)]
    return float(np.std(bends) / np.sqrt(6)) if len(bends) else 0.0
