"""The places that a report marks on an MR image."""

import numpy as np
from numpy.typing import NDArray

from reconiq.measures.mr.scan import MrScan
from reconiq.report import Site

_MOST_MARKS = 200  # More would crowd the picture and swell the report.


def marks(scan: MrScan, places: NDArray[np.intp]) -> list[Site]:
    """An even sample of (place, 3) slice indices, rows and columns in the standard pose, as sites in the volume."""
    places = places[:: -(-len(places) // _MOST_MARKS)]
    return [
        site
        for index in np.unique(places[:, 0]).tolist()
        for site in scan.sites(index, places[places[:, 0] == index, 1:].astype(float))
    ]
