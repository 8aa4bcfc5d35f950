"""Structure that a method invents or removes: places where its output says what its input does not.

A change counts only if it is neither the input left alone, as at an edge that a denoiser spares, nor what one linear
filter does to the whole slice. It must also stand out from the noise, and from the method's changes round about.
"""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from reconiq.errors import InvalidInput, Unmeasurable
from reconiq.probing.linear_fit import NEIGHBOURS, Ingredients, unexplained
from reconiq.probing.spots import Spot, is_invented, spots
from reconiq.volume import PADDING_HU, Image, Mask, Modality

_MARGIN = 8  # pixels beside the border or padding, where each method has a rule of its own
_LEAST_PIXELS = 1500  # of anatomy in a slice, for the linear fit
_LEAST_LIKENESS = 0.7  # the correlation of the coarse anatomy before and after
_SKIN_HU = -500
PICTURED, PICTURE_PIXELS = (
    6,
    64,
)  # how many of the worst places keep their pixels, and the side of each cut-out


class Change(StrEnum):
    INVENTED = "invented"
    REMOVED = "removed"


@dataclass(frozen=True)
class Place:
    """One structure that was invented or removed.

    scan, slice: indices of the trial's subject, and of the slice among those that were probed.
    size_mm: the diameter of the round spot that it most resembles.
    contrast: the change at its centre that no linear filter explains, in the input's units.
    score: that change in units of the spread of harmless changes.
    pictures: for the worst places, a (3, row, column) cut-out of the input, the output and the unexplained change.
    """

    change: Change
    slice: int
    row: int
    column: int
    size_mm: float
    contrast: float
    score: float
    scan: int = 0
    pictures: Image | None = field(default=None, repr=False, compare=False)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "pictures"}


@dataclass(frozen=True)
class Structure:
    """The places that were found in this many slices, worst first. `a + b` joins the findings of two scans."""

    places: tuple[Place, ...] = ()
    slices: int = 0

    @property
    def invented(self) -> tuple[Place, ...]:
        return tuple(place for place in self.places if place.change is Change.INVENTED)

    @property
    def removed(self) -> tuple[Place, ...]:
        return tuple(place for place in self.places if place.change is Change.REMOVED)

    def __add__(self, other: "Structure") -> "Structure":
        places = sorted(self.places + other.places, key=lambda place: -place.score)
        places[PICTURED:] = [
            each if each.pictures is None else replace(each, pictures=None) for each in places[PICTURED:]
        ]
        return Structure(tuple(places), self.slices + other.slices)

    def __str__(self) -> str:
        searched = f"{self.slices} slice{'s' * (self.slices != 1)}"
        return f"structures invented: {len(self.invented)}, removed: {len(self.removed)}, in {searched}"

    def to_json(self) -> dict[str, Any]:
        counts = {"slices": self.slices, "invented": len(self.invented), "removed": len(self.removed)}
        return counts | {"places": [place.to_json() for place in self.places]}


def find_structure(
    before: Image,
    after: Image,
    *,
    modality: Modality,
    pixel_mm: float,
    scan: int = 0,
    left_out: Mask | None = None,
) -> Structure:
    """What a method invented or removed in turning the (slice, row, column) stack `before` into `after`.

    The output may be on another scale. Slices that hold too little anatomy are passed over, and `Unmeasurable` is
    raised if all do. `scan` is copied to each place. Voxels that are `left_out` are not searched.
    """
    if before.ndim != 3 or before.shape != after.shape:
        raise InvalidInput(f"two stacks of one shape were expected, not {before.shape} and {after.shape}")

    @lru_cache(2 * NEIGHBOURS + 1)
    def ingredients(index: int) -> Ingredients:
        return Ingredients(np.ascontiguousarray(before[index], np.float32))

    found = Structure()
    for index in range(len(before)):
        near = {
            k: ingredients(k) for k in range(len(before))[max(index - NEIGHBOURS, 0) : index + NEIGHBOURS + 1]
        }
        own = near.pop(index)
        inside = _anatomy(own, modality)
        if left_out is not None:
            inside &= ~left_out[index]
        if inside.sum() < _LEAST_PIXELS:
            continue
        output = _on_the_same_scale(np.ascontiguousarray(after[index], np.float32), own, inside)
        layers = np.stack([own.image, output, unexplained(output, own, [*near.values()], inside)])
        places = spots(layers, inside)
        found += Structure(tuple(_described(each, layers, pixel_mm, index, scan) for each in places), 1)
    if not found.slices:
        raise Unmeasurable("no slice holds enough anatomy to look for invented structure")
    return found


def _anatomy(own: Ingredients, modality: Modality) -> Mask:
    """The pixels within the outline of the body, lungs included, that are clear of the border and of padding."""
    smooth = own.blurs[2]
    skin = _SKIN_HU if modality is Modality.CT else 0.1 * np.percentile(smooth[::4, ::4], 99)
    outlines, _ = cv2.findContours((smooth > skin).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    body = cv2.drawContours(np.zeros(smooth.shape, np.uint8), outlines, -1, 1, cv2.FILLED)
    square = np.ones((2 * _MARGIN + 1,) * 2, np.uint8)
    clear = cv2.erode((own.image > PADDING_HU).view(np.uint8), square, borderValue=0)
    return np.logical_and(body, clear)


def _on_the_same_scale(output: Image, own: Ingredients, inside: Mask) -> Image:
    """The output with the gain and offset that match its coarse anatomy to the input's, if the two are alike."""
    coarse = cv2.GaussianBlur(output, (0, 0), 6.5, borderType=cv2.BORDER_REFLECT)
    given, got = own.blurs[-1][::4, ::4].ravel(), coarse[::4, ::4].ravel()
    (spread, shared), (_, own_spread) = np.cov(given, got)
    if not shared >= _LEAST_LIKENESS * np.sqrt(spread * own_spread) > 0:
        return output
    return ((output - got.mean()) * (spread / shared) + given.mean()).astype(np.float32)


def _described(found: Spot, layers: Image, pixel_mm: float, index: int, scan: int) -> Place:
    centre, side = (found.column, found.row), 2 * round(found.sd_pixels / 2) + 1
    contrast = float(cv2.getRectSubPix(layers[2], (side, side), centre).mean())
    pictures = np.stack([cv2.getRectSubPix(layer, (PICTURE_PIXELS + 1,) * 2, centre) for layer in layers])
    size_mm = 3.8 * found.sd_pixels * pixel_mm  # the band answers most to a disc of 3.8 SDs
    change = Change.INVENTED if is_invented(found, layers) else Change.REMOVED
    return Place(change, index, found.row, found.column, size_mm, contrast, found.score, scan, pictures)
