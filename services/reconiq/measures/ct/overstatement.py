"""How far the d′ of one scan overstates the truth, because a denoiser has removed faint signals with the noise.

A small network reads the `texture` of the soft tissue and the shapes of the NPS and the MTF. It was trained on
real scans after a bank of denoisers, where the truth was known from inserted lesions. `reconiq train denoising`
makes its weights, and docs/validation/denoising.md gives its errors on denoisers that it has never seen.
"""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reconiq.cores import map_slices
from reconiq.measures.ct.dprime import npwe
from reconiq.measures.ct.noise import NoiseSpectrum
from reconiq.measures.ct.resolution import FREQUENCY_PER_MM, Resolution
from reconiq.measures.ct.slices import CtSlice
from reconiq.measures.ct.texture import FINE, POWERS, cell_descriptors
from reconiq.report import Task
from reconiq.volume import Image

WEIGHTS = Path(__file__).with_name("overstatement.npz")
LEAST_SD = 0.05  # This is added to every predicted SD, in quadrature.
# The cells are put in this many groups by their evenness, and each descriptor is summed up by three of its ranks.
_GROUPS, _CELLS_PER_GROUP, _RANKS = 8, 128, [12, 64, 115]
_CELLS = _GROUPS * _CELLS_PER_GROUP
_MOST_SLICES = 3  # The cells come from this many slices, as they do in training.
_SPAN = 8  # This column of the descriptors holds the squared range of HU around a cell.
_NPS_PER_MM = np.array([0.07, 0.12, 0.18, 0.25, 0.35, 0.48])
_MTF_PER_MM = np.array([0.12, 0.25, 0.4, 0.55])


def signs_of(slices: list[CtSlice], noise: NoiseSpectrum, skin: Resolution, faint: Resolution) -> Image:
    """What the network is shown of a scan. `faint` is the MTF with which its d′ would be worked out."""
    # The slices that gave the NPS most of its ROIs hold the most even tissue.
    richest = np.argsort(-np.bincount(noise.rois.source_slices), kind="stable")[:_MOST_SLICES]
    cells = np.concatenate(map_slices(cell_descriptors, [slices[position] for position in richest]))
    count = len(cells)
    # Even tissue tells the most, so the cells are ranked by their evenness and the top is sampled more densely.
    picks = (count * ((np.arange(_CELLS) + 0.5) / _CELLS) ** 1.5).astype(int)
    cells = cells[cells[:, _SPAN].argsort(kind="stable")[picks]]
    level = cells[: _CELLS // 3, FINE].mean()
    cells[:, :POWERS] -= level
    pixel_mm = max(slices[0].pixel_mm)
    nps = noise.nps_hu2_mm2(np.minimum(_NPS_PER_MM, noise.frequency_per_mm[-1]))
    skin_mtf, faint_mtf = (np.interp(_MTF_PER_MM, FREQUENCY_PER_MM, each.mtf) for each in (skin, faint))
    dprime = npwe(faint.mtf, noise.nps_hu2_mm2(FREQUENCY_PER_MM), Task(), 1.0)[0]
    whole = np.r_[
        level,
        np.log(dprime) + level / 2,
        np.log([pixel_mm, count, noise.kurtosis - 1]),
        np.log(nps / pixel_mm**2 + 0.01) - level,
        skin_mtf,
        (skin_mtf - faint_mtf)[:2],
    ]
    by_group = np.sort(cells.reshape(_GROUPS, _CELLS_PER_GROUP, -1), axis=1)[:, _RANKS]
    return np.asarray(np.r_[by_group.ravel(), whole], np.float32)


class Overstatement(NamedTuple):
    """The `chance` that a scan was denoised and, if it was, the mean and SD of the logarithm of d′ over the truth."""

    chance: float
    mean: float
    sd: float


@functools.cache
def _shipped_weights() -> dict[str, Image]:
    with np.load(WEIGHTS) as weights:
        return dict(weights)


def estimate_overstatement(signs: Image, weights: Mapping[str, Image] | None = None) -> Overstatement:
    """Run each member of the ensemble, and pool their predictions."""
    given = weights or _shipped_weights()

    values = ((signs - given["mean"]) / given["sd"])[:, None]
    for layer in ("0", "2", "4"):
        outputs = given[f"{layer}.weight"] @ values + given[f"{layer}.bias"][..., None]
        values = np.maximum(outputs, 0)
    log_odds, means, log_sds = outputs[..., 0].T
    chance = (1 + np.tanh(log_odds / 2)).mean() / 2
    sd = np.sqrt(np.exp(2 * log_sds).mean() + LEAST_SD**2 + means.var())
    return Overstatement(float(chance), float(means.mean()), float(sd))
