"""The noise of coronal, sagittal and oblique reformats.

A reformat's noise has the kernel's grain across the patient, and the grain of the source slices along the
table. The estimator in `noise` sums power over whole rings of frequency, so it is right for such a texture as
long as an ROI spans several grains each way. Thick source slices make the grain too long for that, and its
power is then taken for anatomy. So the spacing is shrunk along the long grain, which lengthens the ROIs and
leaves the variance as it is.

The constants were chosen on reformats of volumes with known noise (tests/measures/test_reformats.py).
"""

import cv2
import numpy as np

from reconiq.cores import map_slices
from reconiq.errors import Unmeasurable
from reconiq.measures.ct import findings
from reconiq.measures.ct.clipping import check_headroom, with_clipped_marked
from reconiq.measures.ct.compression import check_noise_survived
from reconiq.measures.ct.evidence import profile, sites
from reconiq.measures.ct.noise import NoiseSpectrum, measure_noise
from reconiq.measures.ct.roi_size import NO_ROOM
from reconiq.measures.ct.scan import SAMPLED_SLICES, CtScan
from reconiq.measures.ct.segmentation import segment
from reconiq.measures.ct.slices import CtSlice
from reconiq.measures.phantom.ct_noise import noise_in_small_parts
from reconiq.report import Anatomy, Evidence, Finding
from reconiq.volume import FloatArray

_TOLERATED_ELONGATION = 2  # A grain that is up to this many times longer than wide needs no correction.
_MOST_SHRINKING = 1.5  # Longer ROIs than this would not fit between a patient's structures.
_TISSUE_HU = (-160, 400)


def noise_in_any_plane(scan: CtScan) -> Finding:
    """The noise's standard deviation. A reformat gets no NPS, because its spectrum is not radial."""
    if not scan.is_reformat:
        try:
            return findings.noise_hu(scan)
        except Unmeasurable as reason:
            if scan.anatomy is Anatomy.PHANTOM and str(reason) == NO_ROOM:
                return noise_in_small_parts(scan)
            raise
    slices, noise = _reformat_noise(scan)
    measure = noise.noise_hu
    check_noise_survived(scan.volume.acquisition, noise.kurtosis)
    check_headroom(scan.ceiling_hu, measure.value, len(slices))
    positions, levels = zip(*noise.level.by_slice.items(), strict=True)
    evidence = Evidence(
        profiles={"noise_hu": profile([slices[i] for i in positions], measure.value * np.sqrt(levels))},
        sites={"noise": sites(scan, slices, noise.rois.source_slices, noise.rois.centres)},
    )
    return Finding(measure, evidence)


def _reformat_noise(scan: CtScan) -> tuple[list[CtSlice], NoiseSpectrum]:
    pixel_mm = scan.any_plane_pixel_mm
    slices = map_slices(scan.segmented_slice, scan.survey.sample(SAMPLED_SLICES))
    slopes = np.mean([_noise_slopes(ct_slice) for ct_slice in slices], axis=0) + 1e-6
    shrinking = np.clip(slopes.max() / slopes / _TOLERATED_ELONGATION, 1, _MOST_SHRINKING)
    if shrinking.max() > 1:
        row_mm, column_mm = np.round(pixel_mm / shrinking, 3).tolist()
        slices = [
            with_clipped_marked(segment(each.index, each.hu, (row_mm, column_mm)), scan.ceiling_hu)
            for each in slices
        ]
    return slices, measure_noise(slices)


def _noise_slopes(ct_slice: CtSlice) -> FloatArray:
    """The typical slope of the noise in HU per mm, down the columns and along the rows. A long grain has less."""
    smooth_hu = cv2.blur(ct_slice.hu, (7, 7))[1:, 1:]
    tissue = (smooth_hu > _TISSUE_HU[0]) & (smooth_hu < _TISSUE_HU[1])
    steps = np.abs([np.diff(ct_slice.hu, axis=0)[:, 1:][tissue], np.diff(ct_slice.hu, axis=1)[1:][tissue]])
    # The largest quarter of the steps is left out, because it holds the edges.
    quiet = np.sort(steps)[:, : steps.shape[1] * 3 // 4]
    return quiet.sum(axis=1, dtype=float) / max(quiet.shape[1], 1) / ct_slice.pixel_mm
