"""The inserts of a CT phantom's module: which they are, their CT numbers and their transfer functions."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reconiq.cores import map_slices
from reconiq.errors import Absent, Unmeasurable
from reconiq.measures.common.intervals import assumed, clustered, half_width
from reconiq.measures.phantom.discs import Disc, Rod, find_discs, fit_rod, surround
from reconiq.measures.phantom.falloff import Falloff
from reconiq.measures.phantom.layouts import Layout, Match, Material, match_layout
from reconiq.measures.phantom.transfer import clipped_share, insert_transfer
from reconiq.report import Measure
from reconiq.volume import FloatArray, Image

# These are our own choice. The region's share of the radius gives the ACR's 200 mm² in its inserts of 25 mm.
_REGION_SHARE = 0.64
_BACKGROUND_MM = (2.5, 5)  # The background is a ring at these distances outside the edge.
_SAME_PLACE_MM = 3
_WHOLE_SHARE = 0.015  # A slice that shows this much less of the inserts' contrast reaches beyond their ends.
_FEWEST_PIXELS = 4
_ROUNDING_SD_HU = (0.05, 0.3)  # Whole CT numbers limit a mean and a median by this much.
_MEDIAN_SD_RATIO = 1.25  # The median of Gaussian noise scatters √(π / 2) times as much as the mean.


@dataclass(frozen=True)
class Insert:
    """One insert. `material` is None in a phantom of unknown layout, and `is_seen` says if its edge was found.

    `clipped_share` is the share of its region's pixels that are held at an end of the CT scale.
    """

    material: Material | None
    rod: Rod
    is_seen: bool
    hu: Measure
    contrast_hu: float
    clipped_share: float


@dataclass(frozen=True)
class InsertModule:
    """The inserts, by rising CT number, and the slices that lie wholly within them, with their `indices`."""

    layout: Layout | None
    inserts: list[Insert]
    indices: list[int]
    images: list[Image]
    pixel_mm: tuple[float, float]

    @cached_property
    def names(self) -> list[str]:
        """Each insert's material, or else `other_1`, `other_2` and so on."""
        numbers = itertools.count(1)
        return [insert.material or f"other_{next(numbers)}" for insert in self.inserts]

    @cached_property
    def transfers(self) -> list[Falloff | str]:
        """Each insert's transfer function, or the reason that it has none."""
        return [self._transfer(insert) for insert in self.inserts]

    def _transfer(self, insert: Insert) -> Falloff | str:
        # A vial has a wall, and the ACR's water is the phantom's own material.
        if not insert.is_seen or insert.material is Material.WATER:
            return "the insert has no plain edge that stands out from the noise"
        try:
            return insert_transfer(self.images, self.pixel_mm, insert.rod)
        except Unmeasurable as reason:
            return str(reason)


def measure_inserts(slices: dict[int, Image], pixel_mm: tuple[float, float]) -> InsertModule:
    """Measure the inserts in these slices, which are keyed by their index and may include other modules."""
    found = map_slices(lambda image: find_discs(image, pixel_mm), list(slices.values()))
    discs = dict(zip(slices, found, strict=True))
    indices = _whole_slices(discs)
    images, along = [slices[index] for index in indices], np.array(indices, float)
    # The mean of the slices shows faint inserts that no single one does.
    seen = find_discs(np.mean(images, axis=0), pixel_mm) if len(images) > 1 else discs[indices[0]]
    match = match_layout(seen)
    layout = match.layout if match else None
    inserts = [
        insert
        for material, disc, is_seen in (_slots(match) if match else [(None, disc, True) for disc in seen])
        if (insert := _measured(images, pixel_mm, along, layout, material, disc, is_seen))
    ]
    if not inserts:
        raise Absent("no round insert was found")
    inserts.sort(key=lambda insert: insert.hu.value)
    return InsertModule(layout, inserts, indices, images, pixel_mm)


def _whole_slices(discs: dict[int, list[Disc]]) -> list[int]:
    """The slices that show the strongest inserts of the richest module at their full contrast."""
    spans = {index: np.ptp([0, *(disc.hu for disc in found)]) for index, found in discs.items() if found}
    if not spans:
        raise Absent("no round insert was found")
    best = discs[max(spans, key=lambda index: spans[index])]
    ends = min(best, key=lambda disc: disc.hu), max(best, key=lambda disc: disc.hu)
    values = {}
    for index, found in discs.items():
        same = [
            [d.hu for d in found if np.hypot(*(d.centre_mm - end.centre_mm)) < _SAME_PLACE_MM] for end in ends
        ]
        if all(same):
            values[index] = np.ptp([0, same[0][0], same[1][0]])
    # The upper quartile is a whole slice even if most are partial, and is not the noisiest one.
    full = np.quantile(list(values.values()), 0.75, method="higher")
    return [index for index, value in values.items() if value >= full - max(_WHOLE_SHARE * full, 8)]


def _slots(match: Match) -> list[tuple[Material | None, Disc, bool]]:
    """Each insert of a known layout. One that is too faint to be seen is measured where the others put it."""
    named: list[tuple[Material | None, Disc, bool]] = [
        (slot.material, disc or Disc(centre_mm, slot.radius_mm, 0), disc is not None)
        for slot, centre_mm, disc in zip(match.layout.slots, match.centres_mm, match.discs, strict=True)
        if disc or not slot.may_lack
    ]
    return [*named, *((None, disc, True) for disc in match.others)]


def _measured(
    images: list[Image],
    pixel_mm: tuple[float, float],
    along: FloatArray,
    layout: Layout | None,
    material: Material | None,
    disc: Disc,
    is_seen: bool,
) -> Insert | None:
    rough = Rod(np.tile(disc.centre_mm, (len(images), 1)), disc.radius_mm)
    fitted = fit_rod(images, pixel_mm, along, rough) if is_seen else None
    rod = fitted or rough
    last_mm = (np.array(images[0].shape) - 1) * pixel_mm
    room_mm = min(rod.centres_mm.min(), (last_mm - rod.centres_mm).min())
    if room_mm < rod.radius_mm or not (fitted or material):
        return None
    # A vial is narrower inside than a rod.
    median_mm = layout.median_within_mm if layout and material is not Material.WATER else None
    region = surround(images, pixel_mm, rod.centres_mm, median_mm or _REGION_SHARE * rod.radius_mm)
    if len(region.hu) < _FEWEST_PIXELS * len(images):
        return None
    average = np.median if median_mm else np.mean
    mean_hu = float(np.mean([average(region.hu[region.slices == each]) for each in range(len(images))]))
    # Noise is correlated between neighbouring pixels, but hardly between the quadrants of a region.
    quadrants = region.slices * 4 + (region.offsets_mm > 0) @ [1, 2]
    error = clustered(region.hu, quadrants).scaled(_MEDIAN_SD_RATIO if median_mm else 1)
    margin_hu = half_width(error, assumed(_ROUNDING_SD_HU[bool(median_mm)]))
    hu = Measure(mean_hu, mean_hu - margin_hu, mean_hu + margin_hu)
    inner_mm, outer_mm = np.add(rod.radius_mm, _BACKGROUND_MM)
    contrast_hu = mean_hu - float(
        np.median(surround(images, pixel_mm, rod.centres_mm, outer_mm, inner_mm).hu)
    )
    # In an unknown phantom, a patch that hardly stands out may be noise or shading.
    if not material and abs(contrast_hu) < max(4 * margin_hu, 5):
        return None
    return Insert(material, rod, fitted is not None, hu, contrast_hu, clipped_share(region.hu))
