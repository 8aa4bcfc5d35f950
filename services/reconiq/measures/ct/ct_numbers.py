"""The CT numbers of air and of fat in a patient, which show a shift in calibration without a phantom.

Each is found as a peak among the even cells of the coarse grid, and not by a fixed window, so it follows a shift
in full. Blood is not measured, because a contrast agent moves it by hundreds of HU and the headers often fail to
say that one was given. The constants are empirical, and benchmarks/rings.py measures what they give.
"""

import cv2
import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.common.intervals import assumed, half_width, slice_sampling_error
from reconiq.measures.common.scan import once_per_scan
from reconiq.measures.ct.compression import check_ratio
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.ct.slices import CtSlice
from reconiq.report import Finding, Measure
from reconiq.volume import Image, Mask

_MOST_SLICES = 8
_EVEN_HU = 45  # A cell is even if it and its neighbours differ by less than this.
_LEAST_AREA_MM2 = 1000  # over all the slices
_MARGIN_MM = 6  # Cells this close to the skin, on either side, are left out.
_FAT_RANGE_HU, _FAT_PEAK_HU = (-220, -35), 15  # where fat is sought, and half the width of its peak
_AIR_BELOW_HU, _AIR_PEAK_HU = -900, 12
_AIR_START = (
    0.15  # Couch foam and blankets are a little denser than air, so the search starts from a low quantile.
)
_MOST_CLIPPED = 0.35  # The middle of the pixel values is still true when this share is raised to a floor.
# A rescan moves the values by about this much, beside the choice of slices. Both are assumed.
_FAT_REPEAT_SD_HU, _AIR_REPEAT_SD_HU = 2.0, 1.0


def fat_hu(scan: CtScan) -> Finding:
    """The commonest CT number of even fat inside the body."""
    check_ratio(scan.volume.acquisition)
    low, high = _FAT_RANGE_HU
    found = []
    for ct_slice, even in _even_cells(scan):
        inside = cv2.erode(ct_slice.body.view(np.uint8), _margin(ct_slice)).view(np.bool_)
        cells = ct_slice.coarse[even & inside]
        found.append(cells[(cells > low) & (cells < high)])
    reason = "too little even fat is in view"
    _check_area(scan, found, reason)
    pooled = np.concatenate(found)
    peak_hu = _peak(pooled, float(np.median(pooled)), _FAT_PEAK_HU)
    if not low + 2 * _FAT_PEAK_HU < peak_hu < high - 2 * _FAT_PEAK_HU:
        raise Unmeasurable("no tissue in view has a CT number near that of fat")
    near = [cells[abs(cells - peak_hu) < _FAT_PEAK_HU] for cells in found]
    _check_area(scan, near, reason)
    return _finding(peak_hu, near, _FAT_REPEAT_SD_HU)


def air_hu(scan: CtScan) -> Finding:
    """The middle CT number of the air round the patient, clear of the couch and of padding."""
    check_ratio(scan.volume.acquisition)
    found, pixels = [], []
    for ct_slice, even in _even_cells(scan):
        middles = np.asarray(
            cv2.resize(ct_slice.hu, even.shape[::-1], interpolation=cv2.INTER_NEAREST), np.float32
        )
        # Padding has one value all over, and noise never does.
        is_flat = (middles == ct_slice.coarse) & (_spread(middles) == 0)
        taken = cv2.dilate((ct_slice.body | is_flat).view(np.uint8), _margin(ct_slice)).view(np.bool_)
        where = even & ~taken & (ct_slice.coarse < _AIR_BELOW_HU)
        found.append(ct_slice.coarse[where])
        pixels.append(middles[where])
    reason = "too little air is in view round the patient, or it was masked"
    _check_area(scan, found, reason)
    pooled = np.concatenate(found)
    peak_hu = _peak(pooled, float(np.quantile(pooled, _AIR_START)), _AIR_PEAK_HU)
    near = [each[abs(cells - peak_hu) < _AIR_PEAK_HU] for each, cells in zip(pixels, found, strict=True)]
    _check_area(scan, near, reason)
    ordered = np.sort(np.concatenate(near))
    middle = ordered[round(_MOST_CLIPPED * len(ordered)) : round((1 - _MOST_CLIPPED) * len(ordered))]
    floor_hu = ordered[round(0.02 * len(ordered))]
    is_clipped = floor_hu == ordered[round(0.1 * len(ordered))] == ordered[0]
    if is_clipped and (middle[0] == floor_hu or middle.mean() - floor_hu < _AIR_PEAK_HU):
        raise Unmeasurable("the air is clipped at the lowest value that the images hold")
    return _finding(float(middle.mean(dtype=np.float64)), near, _AIR_REPEAT_SD_HU)


@once_per_scan
def _even_cells(scan: CtScan) -> list[tuple[CtSlice, Mask]]:
    slices = scan.slices[:: -(-len(scan.slices) // _MOST_SLICES)]
    return [(each, _spread(each.coarse) < _EVEN_HU) for each in slices]


def _spread(image: np.ndarray) -> np.ndarray:
    """The range of each value and its eight neighbours."""
    return cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))


def _margin(ct_slice: CtSlice) -> np.ndarray:
    return np.ones((2 * max(1, round(_MARGIN_MM / ct_slice.cell_mm)) + 1,) * 2, np.uint8)


def _check_area(scan: CtScan, cells: list[Image], reason: str) -> None:
    if sum(map(len, cells)) * scan.slices[0].cell_mm ** 2 < _LEAST_AREA_MM2:
        raise Unmeasurable(reason)


def _peak(values: Image, start_hu: float, reach_hu: float) -> float:
    """Climb to the nearest peak of the values' histogram, by moving to the mean of those within reach."""
    ordered = np.sort(values)
    sums = np.r_[0, ordered.cumsum(dtype=np.float64)]
    peak_hu = float(ordered[min(int(np.searchsorted(ordered, np.float32(start_hu))), len(ordered) - 1)])
    for _ in range(20):
        first, last = np.searchsorted(ordered, np.array([peak_hu - reach_hu, peak_hu + reach_hu], np.float32))
        peak_hu = float((sums[last] - sums[first]) / (last - first))
    return peak_hu


def _finding(value_hu: float, by_slice: list[Image], repeat_sd_hu: float) -> Finding:
    along = np.array([each.mean() for each in by_slice if len(each)])
    error_hu = half_width(slice_sampling_error(along), assumed(repeat_sd_hu))
    return Finding(Measure(value_hu, value_hu - error_hu, value_hu + error_hu))
