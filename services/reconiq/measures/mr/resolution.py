"""The resolution of an MR series, from the band of frequencies that its images hold."""

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.common.intervals import assumed, positive_measure
from reconiq.measures.mr.band import NYQUIST, Band, bands
from reconiq.measures.mr.marks import marks
from reconiq.measures.mr.scan import MrScan
from reconiq.report import Curve, Evidence, Finding, Measure

# The SD of the logarithm of f50 on images with a known filter is about 0.03 at a sharp edge of k-space, and 0.1
# for a Gaussian blur, which smooth anatomy resembles.
_METHOD_LOG_SD, _GAUSSIAN_LOG_SD = 0.03, 0.1
_MOST_LOG_SD = 0.25
_MOST_MISFIT = 0.4
_CURVE_POINTS = 33


def checked_filters(scan: MrScan) -> list[Band]:
    """The filter that sets the resolution along each axis. This raises `Unmeasurable` if either is unclear."""
    filters = [each.inner or each for each in bands(scan)]
    if any(each.log_sd > _MOST_LOG_SD or each.misfit > _MOST_MISFIT for each in filters):
        raise Unmeasurable("the image's spectrum does not show where its detail ends")
    return filters


def f50_per_mm(scan: MrScan) -> Finding:
    """The geometric mean over the image's two axes of the frequency at which the MTF falls to half.

    An image holds nothing beyond the Nyquist frequency of its pixels, so that is the most that it can have.
    """
    filters, pixel_mm = checked_filters(scan), np.array(scan.pixel_mm)
    per_axis = np.minimum([each.f50 for each in filters], NYQUIST) / pixel_mm
    value, most = np.sqrt(per_axis.prod()), NYQUIST / np.sqrt(pixel_mm.prod())
    # The two axes share their anatomy, so their errors do not average out.
    fit_sd = np.mean([each.log_sd for each in filters])
    method_sd = np.mean([max(_METHOD_LOG_SD, _GAUSSIAN_LOG_SD * 2 / each.order) for each in filters])
    measure = positive_measure(value, assumed(float(fit_sd)), assumed(float(method_sd)))
    # The curve is the two axes' mean shape, on a scale that makes it pass through the value.
    per_mm = np.linspace(0, min(2 * value, most), _CURVE_POINTS)
    mtf = np.mean([each.mtf(per_mm / value * min(each.f50, NYQUIST)) for each in filters], axis=0)
    return Finding(
        Measure(value, measure.low, max(min(measure.high, most), value)),
        Evidence(
            curves={"mtf": Curve(per_mm.round(4).tolist(), mtf.round(4).tolist())},
            sites={"edges": marks(scan, np.concatenate([each.edges for each in filters]))},
        ),
    )
