"""The physical measures of CT, each with its evidence. `reconiq.catalogue` names these functions."""

import numpy as np

from reconiq.measures.ct.evidence import curve, profile, sites
from reconiq.measures.ct.routes import best_route, trusted_pair
from reconiq.measures.ct.scan import CtScan
from reconiq.report import Curve, Evidence, Finding, Measure

_LEAST_NOTED_CORRECTION = 0.05
_NPS_STEP_PER_MM = 0.025  # The points of the reported NPS are this far apart.


def dprime(scan: CtScan) -> Finding:
    """The detectability index of the task's lesion, with its profile along the patient."""
    route = best_route(scan)
    along = _noise_profile(route.noise_source, route.dprime, -0.5)
    evidence = Evidence(curves=route.curves, profiles={"dprime": along})
    warnings = []
    if abs(route.correction - 1) >= _LEAST_NOTED_CORRECTION:
        warnings.append(
            f"the image looks denoised, so d′ was divided by {route.correction:.2f}; "
            "a conventional reconstruction of the same exposure would give a surer figure"
        )
    return Finding(route.dprime, evidence, warnings, borrowed=route.borrowed)


def contrast_kept(scan: CtScan) -> Finding:
    """The share of the task lesion's contrast that is left, against a reference from the same exposure."""
    return Finding(trusted_pair(scan).contrast_kept)


def noise_hu(scan: CtScan) -> Finding:
    """The noise's standard deviation in lean tissue, with the NPS, a profile and the centres of the ROIs."""
    noise = scan.noise
    measure = noise.noise_hu
    up_to_nyquist = np.arange(0, 0.5 / max(scan.pixel_mm), _NPS_STEP_PER_MM)
    evidence = Evidence(
        curves={"nps": curve(up_to_nyquist, noise.nps_hu2_mm2(up_to_nyquist))},
        profiles={"noise_hu": _noise_profile(scan, measure, 0.5)},
        sites={"noise": sites(scan, scan.slices, noise.rois.source_slices, noise.rois.centres)},
    )
    return Finding(measure, evidence)


def _noise_profile(scan: CtScan, whole: Measure, exponent: float) -> Curve:
    """Scale the series' measure to each slice, given that it goes as the noise variance to this exponent."""
    positions, levels = zip(*scan.noise.level.by_slice.items(), strict=True)
    return profile(
        [scan.slices[position] for position in positions], whole.value * np.power(levels, exponent)
    )
