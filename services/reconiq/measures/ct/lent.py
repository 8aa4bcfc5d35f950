"""A borrowed MTF, in the form that the measures take."""

import numpy as np

from reconiq.borrowed import LentResolution
from reconiq.measures.common.intervals import half_width, jackknifed
from reconiq.measures.ct.resolution import FREQUENCY_PER_MM, Resolution

# The replicates of a borrowed MTF are stretched and shrunk in turn. There are as many as a measured MTF has.
_DIRECTIONS = np.resize([1.0, -1.0], 10)


def lent_resolution(lent: LentResolution) -> Resolution:
    """The lent MTF, with replicates whose jackknife reproduces the interval of the lent f50.

    The replicates are the MTF stretched along the frequency axis, so the uncertainty of the loan reaches the
    interval of d′ by the same route as that of a measured MTF.
    """
    f50 = lent.f50_per_mm
    log_stretch = np.log(f50.high / f50.low) / 2 / half_width(jackknifed(_DIRECTIONS))
    mtf, *replicates = (
        np.interp(FREQUENCY_PER_MM / stretch, *lent.mtf, right=0)
        for stretch in np.exp([0, *(log_stretch * _DIRECTIONS)])
    )
    return Resolution(mtf, np.array(replicates), strips=[])
