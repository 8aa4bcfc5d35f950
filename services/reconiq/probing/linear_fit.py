"""The linear filter that comes closest to what a method did to a slice.

A linear filter blurs or sharpens everything alike, and so decides nothing about what is anatomy. What it cannot
account for is the method's own choice.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import fft

from reconiq.volume import Image, Mask

NEIGHBOURS = 3
"""A method may also smooth between slices, so this many on either side take part in the fit."""

_REACH = 4  # the taps of the kernel are free up to this many pixels from its centre
_BLURS = (1.0, 1.6, 2.5, 4.0, 6.5)  # Gaussians with these SDs in pixels stand for the kernel's tails
_SAMPLES = 3000  # pixels in the fit, which is about 20 for each weight
_ROUNDS = 3  # of reweighting, which keeps invented structure from bending the fit
_RINGS_FROM = 0.03  # cycles per pixel; below this the regression would swallow large structures
_POOLED = 9  # the side of the square of frequencies over which ringing is estimated


class Ingredients:
    """A slice of the input, and the blurred copies of it from which the filter's output is mixed."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self.padded = np.pad(image, _REACH, mode="symmetric")
        self.blurs = np.stack(
            [cv2.GaussianBlur(image, (0, 0), sd, borderType=cv2.BORDER_REFLECT) for sd in _BLURS]
        )

    def at(self, rows: np.ndarray, columns: np.ndarray, reach: int) -> np.ndarray:
        """The (pixel, weight) values that multiply each tap within `reach`, and then each blurred copy."""
        windows = np.lib.stride_tricks.sliding_window_view(self.padded, (2 * reach + 1,) * 2)
        taps = windows[rows + _REACH - reach, columns + _REACH - reach].reshape(len(rows), -1)
        return np.hstack([taps, self.blurs[:, rows, columns].T])

    def mixed(self, weights: np.ndarray, reach: int) -> Image:
        kernel = weights[: -len(_BLURS)].reshape(2 * reach + 1, -1)
        near = cv2.filter2D(self.image, -1, kernel, borderType=cv2.BORDER_REFLECT)
        return np.asarray(near + np.tensordot(weights[-len(_BLURS) :], self.blurs, 1), np.float32)


def unexplained(output: Image, own: Ingredients, neighbours: Sequence[Ingredients], inside: Mask) -> Image:
    """The output less the best linear filter of the input, which is fitted to the pixels `inside`. It is 0 outside."""
    places = np.flatnonzero(inside)
    chosen = np.random.default_rng(0).choice(places, min(_SAMPLES, len(places)), replace=False)
    rows, columns = np.unravel_index(np.sort(chosen), inside.shape)
    parts = [(own, _REACH), *((each, 1) for each in neighbours)]
    blocks = [each.at(rows, columns, reach) for each, reach in parts]
    moved = cv2.GaussianBlur(output - own.image, (0, 0), 2.5)[rows, columns]
    weights = _robust_fit(np.hstack(blocks, dtype=float), output[rows, columns].astype(float), moved)
    shares = np.split(weights.astype(np.float32), np.cumsum([block.shape[1] for block in blocks])[:-1])
    rest = output - sum(each.mixed(share, reach) for (each, reach), share in zip(parts, shares, strict=True))
    rest = (rest - np.median(rest[rows, columns])) * inside
    return _without_ringing(rest, own.image) * inside


def _robust_fit(design: np.ndarray, target: np.ndarray, misfit: np.ndarray) -> np.ndarray:
    """Least squares with an offset, in which each round trusts less the pixels that the last one fitted badly.

    The first round goes by `misfit`.
    """
    for _ in range(_ROUNDS):
        trust = 1 / (1 + (misfit / (4 * np.percentile(abs(misfit), 60) + 1e-6 * target.std() + 1e-30)) ** 2)
        design, target = design - trust @ design / trust.sum(), target - trust @ target / trust.sum()
        weighted = design * np.sqrt(trust)[:, None]
        gram = weighted.T @ weighted
        # The small ridge settles the weights where neighbouring slices are copies of each other.
        gram[np.diag_indices_from(gram)] += 1e-10 * gram.trace() / len(gram) + 1e-30
        weights = np.linalg.solve(gram, design.T @ (trust * target))
        misfit = target - design @ weights
    return weights


def _without_ringing(rest: Image, image: Image) -> Image:
    """Take out what a long kernel adds, such as that of a sharp cut in k-space, by regression at each frequency."""
    given, left = fft.rfft2(image - image.mean()), fft.rfft2(rest)

    def pooled(values: np.ndarray) -> np.ndarray:
        return np.fft.ifftshift(cv2.blur(np.fft.fftshift(values, 0), (_POOLED, _POOLED)), 0)

    cross = left * given.conj()
    transfer = (pooled(cross.real) + 1j * pooled(cross.imag)) / (abs(pooled(abs(given) ** 2)) + 1e-12)
    transfer[np.hypot(fft.fftfreq(len(rest))[:, None], fft.rfftfreq(rest.shape[1])) < _RINGS_FROM] = 0
    return rest - fft.irfft2(transfer * given, rest.shape)
