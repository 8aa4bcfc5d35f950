"""The searches for zippers and spikes. Either may strike one slice only, so they share one pass over all of them."""

import numpy as np

from reconiq.cores import map_slices
from reconiq.errors import Unmeasurable
from reconiq.measures.common.scan import once_per_scan
from reconiq.measures.mr.artefacts import lines, stripes
from reconiq.measures.mr.scan import MrScan
from reconiq.report import Sighting
from reconiq.volume import Image

_SMALLEST_SIDE = 32
_SLICES_PER_JOB = 16


@once_per_scan
def zipper(scan: MrScan) -> Sighting | None:
    return lines.sighting(scan, _screened(scan)[0])


def spike(scan: MrScan) -> Sighting | None:
    return stripes.sighting(scan, _screened(scan)[1])


def is_patterned(scan: MrScan, indices: list[int]) -> bool:
    """Whether any of these slices has a zipper, or stripes from any cause."""
    found = zipper(scan)
    return not {*(found.slices if found else ()), *_screened(scan)[1]}.isdisjoint(indices)


@once_per_scan
def _screened(scan: MrScan) -> tuple[Image, dict[int, stripes.Stripes]]:
    """The (slice, line) ratios of all readable slices, and the stripes of each slice that has any, by index."""
    if min(scan.volume.shape[1:]) < _SMALLEST_SIDE:
        raise Unmeasurable("the images are too small to show a zipper or a spike")
    survey = scan.survey

    def screen(indices: list[int]) -> tuple[Image, dict[int, stripes.Stripes]]:
        roughness, striped = [], {}
        for index in indices:
            image = survey.upright(survey.image(index))
            roughness.append(lines.roughness(image))
            if found := stripes.stripes_in(image):
                striped[index] = found
        return lines.line_ratios(roughness), striped

    firsts = range(0, len(survey.indices), _SLICES_PER_JOB)
    jobs = map_slices(screen, [survey.indices[first : first + _SLICES_PER_JOB] for first in firsts])
    striped = {index: each for _, found in jobs for index, each in found.items()}
    return np.concatenate([ratios for ratios, _ in jobs]), striped
