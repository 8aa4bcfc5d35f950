"""The resolution and the diameter. Both need the body's outline, so a cropped series may have to borrow them."""

from contextlib import suppress

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.ct.diameter import mean_diameter
from reconiq.measures.ct.evidence import curve, profile, sites
from reconiq.measures.ct.resolution import FREQUENCY_PER_MM
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.phantom import resolution_findings
from reconiq.report import Evidence, Finding

_LEAST_MTF = 0.01  # The reported MTF ends where it has fallen to this value.


def f50_per_mm(scan: CtScan) -> Finding:
    """The frequency at which the skin's MTF falls to one half, with the MTF and the strips that gave it.

    A phantom's wire, bead or strong insert is used in place of its wall.
    """
    with suppress(Unmeasurable):
        return resolution_findings.f50_per_mm(scan)
    if lent := scan.lent_resolution:
        return Finding(
            lent.f50_per_mm, Evidence(curves={"mtf": lent.mtf}), borrowed={"f50_per_mm": lent.source}
        )
    mtf, strips = scan.resolution.mtf, scan.resolution.strips
    shown = np.s_[: np.flatnonzero(mtf > _LEAST_MTF)[-1] + 2 : 2]
    source_slices = np.repeat(np.arange(len(strips)), [len(points) for points in strips])
    evidence = Evidence(
        curves={"mtf": curve(FREQUENCY_PER_MM[shown], mtf[shown])},
        sites={"edges": sites(scan, scan.slices, source_slices, np.concatenate(strips))},
    )
    return Finding(scan.resolution.f50_per_mm, evidence)


def diameter_mm(scan: CtScan) -> Finding:
    """The mean water-equivalent diameter, with its profile along the patient."""
    _ = scan.pixel_mm  # A volume that is not axial CT is refused, whatever is lent to it.
    try:
        evidence = Evidence(profiles={"diameter_mm": profile(scan.slices, scan.diameters_mm[:, 1])})
        return Finding(mean_diameter(scan.diameters_mm), evidence)
    except Unmeasurable:
        if (lent := scan.borrowed.diameter) is None:
            raise
        return Finding(lent.diameter_mm, borrowed={"diameter_mm": lent.source})
