"""One slice of a CT phantom: its base material, what is set into it, and which kind of module that makes it.

The thresholds are empirical. They leave a slice uniform in spite of the faults that it is scanned to show, such
as rings, cupping and a spot at the centre of rotation.
"""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from reconiq.measures.ct.slices import CtSlice
from reconiq.measures.phantom.ct_outline import surface_of
from reconiq.measures.phantom.ct_recognition import eroded, hollow_contents, material_of, middle, trend
from reconiq.measures.phantom.ct_spots import (
    LARGEST_POINT_MM,
    STRONG_CONTRAST_HU,
    Spot,
    faint_rods,
    small_points,
    spots_in,
)
from reconiq.report import ModuleKind
from reconiq.volume import FloatArray, Mask

_MIDDLE = 0.68  # The base material is whatever fills most of the phantom within this share of its radius.
_LEAST_NOISE_REACH_MM = 60
_SAME_MATERIAL_HU = 25
_WALL_HU = 35  # A wall or a housing differs from the base material by this much, all the way round.
_CATPHAN_MM, _CATPHAN_MODULE_MM = 100, 75  # These are the radii of a Catphan's housing and of its modules.
_MOST_HOUSING_STEP_HU = (
    105  # A thick wall of acrylic round water makes a larger step than a Catphan's housing.
)
_EDGE_MM = 4  # Nothing is looked for this near to the wall.
_RIM = 0.85  # An air bubble or a marker beyond this share of the radius does not change a module's kind.
_LEAST_CONTRAST_HU = 12
_AXIS_MM = 12  # A faint spot this near to the axis is an artefact.


@dataclass(frozen=True, eq=False)
class Section:
    """A slice of a phantom, in the standard pose of its series.

    background_hu: the CT number of the base material.
    centre: the row and column of the phantom's axis, in pixels. Without `radii_mm` it is that of the part in view.
    radii_mm: the (row, column) half-widths of a turned surface, or None if none is in view.
    inner_mm: the same for the base material, which ends at a wall or a housing.
    plain: the cells of the coarse grid that hold only base material.
    is_catphan: whether it is a module of 150 mm in a housing of 200 mm.
    """

    ct_slice: CtSlice
    kind: ModuleKind
    background_hu: float
    centre: FloatArray
    plain: Mask = field(repr=False)
    radii_mm: FloatArray | None = None
    inner_mm: FloatArray | None = None
    spots: list[Spot] = field(default_factory=list)
    is_catphan: bool = False
    is_hollow: bool = False

    @property
    def only_plain(self) -> CtSlice:
        """The slice with nothing but its base material marked as the body.

        Noise falls towards the surface, and the standards take it in the middle. So the outer part is left out,
        unless inserts or a small size leave no room without it.
        """
        body = ~eroded(~self.plain) & self.ct_slice.body & (not self.is_hollow)
        if self.radii_mm is not None and self.kind in (ModuleKind.UNIFORM, ModuleKind.POINT):
            reach_mm = np.maximum(_MIDDLE * self.radii_mm, _LEAST_NOISE_REACH_MM)
            body &= np.linalg.norm(cell_offsets_mm(self.ct_slice, self.centre) / reach_mm, axis=-1) < 1
        return replace(self.ct_slice, body=body, lung=np.zeros_like(body))


def section_of(ct_slice: CtSlice) -> Section | None:
    """Examine a slice of a phantom. The result is None if it misses the phantom's material."""
    coarse, contents = ct_slice.coarse, hollow_contents(ct_slice)
    region = ct_slice.body if contents is None else contents
    if (material := material_of(coarse, region)) is None:
        return None
    centre = ct_slice.to_pixels(np.argwhere(region).mean(axis=0))
    if contents is not None:
        level = middle(material.levels)
        plain = contents & (np.abs(coarse - level) < _SAME_MATERIAL_HU)
        return Section(ct_slice, ModuleKind.OTHER, level, centre, plain, is_hollow=True)

    radii_mm = inner_mm = None
    if (surface := surface_of(ct_slice)) and surface.is_turned:
        centre, radii_mm = surface.centre, surface.radii_mm
    offsets_mm = cell_offsets_mm(ct_slice, centre)
    reach_mm = np.abs(offsets_mm[region]).max(axis=0) + 1 if radii_mm is None else radii_mm
    radius = np.linalg.norm(offsets_mm / reach_mm, axis=-1)
    material = material_of(coarse, region & (radius < _MIDDLE)) or material
    level, noise = middle(material.levels), material.noise
    base = region & (np.abs(coarse - level) < _SAME_MATERIAL_HU + 2 * noise)
    residual = (
        coarse - level - trend(coarse - level, offsets_mm / reach_mm, eroded(base) & (radius < _MIDDLE))
    )

    is_catphan = False
    if radii_mm is not None:
        is_catphan = _has_catphan_housing(ct_slice, centre, radii_mm)
        inner_mm = radii_mm * (
            _CATPHAN_MODULE_MM / _CATPHAN_MM
            if is_catphan
            else _inner_share(residual, radius, region, radii_mm)
        )
        radius = np.linalg.norm(offsets_mm / inner_mm, axis=-1)
        inside = eroded(region) & (radius < 1 - _EDGE_MM / inner_mm.min())
    else:
        inside = eroded(region, 2 if min(region.shape) > 32 else 1)
    differs = np.abs(residual) > max(_LEAST_CONTRAST_HU, 4.5 * noise)
    spots = spots_in(ct_slice, residual, inside & differs)
    plain = inside & eroded(~differs)
    spots += small_points(ct_slice, plain)
    faint = faint_rods(ct_slice, residual, plain, noise)

    def counts(spot: Spot) -> bool:
        offset_mm = (spot.centre - centre) * ct_slice.pixel_mm
        at_rim = np.linalg.norm(offset_mm / (reach_mm if inner_mm is None else inner_mm)) > _RIM
        on_axis = np.linalg.norm(offset_mm) < _AXIS_MM
        is_faint = abs(spot.contrast_hu) < STRONG_CONTRAST_HU
        return not (at_rim or (is_faint and (on_axis or not spot.is_round)))

    kind = _kind([*filter(counts, spots)], any(map(counts, faint)))
    return Section(ct_slice, kind, level, centre, plain, radii_mm, inner_mm, spots, is_catphan)


def cell_offsets_mm(ct_slice: CtSlice, centre: FloatArray) -> FloatArray:
    """(row, column, 2): how far each cell of the coarse grid lies from a place that is given in pixels."""
    cells = np.moveaxis(np.indices(ct_slice.coarse.shape, float), 0, -1)
    return np.asarray((ct_slice.to_pixels(cells) - centre) * ct_slice.pixel_mm)


def _kind(spots: list[Spot], has_faint_rods: bool) -> ModuleKind:
    large = [each for each in spots if each.diameter_mm > LARGEST_POINT_MM]
    rods = sum(each.is_round for each in large)
    if any(each.is_round and abs(each.contrast_hu) >= STRONG_CONTRAST_HU for each in large):
        return ModuleKind.INSERTS if 2 * rods >= len(large) or rods >= 4 else ModuleKind.OTHER
    if large or has_faint_rods:
        return ModuleKind.OTHER
    return (
        ModuleKind.POINT
        if any(each.contrast_hu > STRONG_CONTRAST_HU for each in spots)
        else ModuleKind.UNIFORM
    )


def _inner_share(residual: FloatArray, radius: FloatArray, region: Mask, radii_mm: FloatArray) -> float:
    """The share of the radius at which a wall begins. It is 1 if the base material runs out to the surface."""
    step, last = 2 / radii_mm.min(), 1 - 3 / radii_mm.min()
    share = 1.0
    for outer in np.arange(last, _MIDDLE, -step):
        shell = residual[region & (radius <= outer) & (radius > outer - step)]
        if len(shell) and abs(middle(shell)) < _WALL_HU:
            break
        share = outer - step / 2
    return float(share)


def _has_catphan_housing(ct_slice: CtSlice, centre: FloatArray, radii_mm: FloatArray) -> bool:
    """Whether a phantom of a Catphan's size has a step, or a thin gap of air, where its module would end."""
    if np.abs(radii_mm - _CATPHAN_MM).max() > 2.5:
        return False
    angles, along_mm = np.linspace(0, 2 * np.pi, 120, endpoint=False), np.arange(45, 89, 0.5)
    rows, columns = (
        (at + turn(angles)[:, None] * along_mm / side_mm).astype(np.float32)
        for at, turn, side_mm in zip(centre, (np.sin, np.cos), ct_slice.pixel_mm, strict=True)
    )
    rays = cv2.remap(ct_slice.hu, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    # The bands are wide, so that their medians look past a ring artefact.
    deep, within, beyond = (np.median(rays.mean(axis=0)[np.abs(along_mm - at) < 6]) for at in (51, 67, 83))
    # Cupping grows as the square of the radius, and so adds this much to the step at the joint.
    step = beyond - within - (83**2 - 67**2) / (67**2 - 51**2) * (within - deep)
    arcs = rays.reshape(24, 5, -1).mean(axis=1)
    dips = (within + beyond) / 2 - arcs[:, np.abs(along_mm - _CATPHAN_MODULE_MM) <= 2].min(axis=1)
    noise = np.median(arcs[:, np.abs(along_mm - 67) < 6].std(axis=0))
    has_gap = np.sort(dips)[-4] > 30 + 4 * noise and np.ptp(dips) > 30
    return bool(has_gap or 8 + 0.5 * noise < abs(step) < _MOST_HOUSING_STEP_HU)
