"""Finding the body and the lungs in an axial CT slice, by thresholds and morphology on a coarse grid.

The sizes and thresholds are empirical. They are checked on the public scans, and on a synthetic chest whose
couch, body and lungs are known (tests/measures/test_survey.py).
"""

import cv2
import numpy as np

from reconiq.measures.common.grids import depth_mm
from reconiq.measures.ct.slices import FLOOR_HU, SURFACE_HU, CtSlice
from reconiq.volume import Image, Mask

_PADDING_BELOW_HU = -1450.0  # Vendors pad with -1500, -2000, -2048 or -3024 HU, with or without a tag.
_CELL_MM = 2.8  # The coarse grid's cells are as near to this size as a power of two of pixels can be.

# In a body whose diameter is less than this, the least sizes of a body part and of a lung shrink in proportion,
# down to this share. A couch is the same size for a child, so the opening does not shrink.
_FULL_SIZE_MM, _LEAST_SCALE = 160, 0.4

_OPENING_RADIUS_MM = 4.5  # Anything thinner than twice this is detached from the body.
_LEAST_BODY_DEPTH_MM = 11  # A part of the body is at least twice this thick somewhere.
_CHEST_WALL_MM = 9  # Tissue this close to a lung belongs to the body, however thin it is.

_LEAST_LUNG_MM2 = 900
_CORE_DEPTH_MM = 6  # A lung is judged on its core, which lies this far inside it, clear of partial volume.
_LEAST_CORE_MM2 = 250
# A core shows vessels if it is this large, and this share of its cells stand this far above their neighbours.
_VESSEL_CORE_MM2, _VESSEL_SHARE, _VESSEL_CONTRAST_HU = 1200, 0.03, 60
# Tissue makes up this share of a lung's rim, and parenchyma is denser than this. The limits for an open lung,
# which the field of view cuts, allow less of a rim and so ask for more density.
_CLOSED_RIM_SHARE, _CLOSED_PARENCHYMA_HU = 0.9, -945
_OPEN_RIM_SHARE, _OPEN_PARENCHYMA_HU = 0.55, -925


def segment(index: int, hu: Image, pixel_mm: tuple[float, float]) -> CtSlice:
    """Mark the body and the lungs in a (row, column) image, whose spacing is `pixel_mm`."""
    if hu.min() < _PADDING_BELOW_HU:
        hu = np.where(hu < _PADDING_BELOW_HU, np.float32(FLOOR_HU), hu)
    # A cell is a power of two of pixels, because OpenCV averages far faster when the cells divide the matrix.
    cell_mm = max(pixel_mm) * 2 ** max(0, round(np.log2(_CELL_MM / max(pixel_mm))))
    rows, columns = (max(2, round(n * mm / cell_mm)) for n, mm in zip(hu.shape, pixel_mm, strict=True))
    coarse = np.asarray(cv2.resize(hu, (columns, rows), interpolation=cv2.INTER_AREA), np.float32)
    tissue = coarse > SURFACE_HU
    largest_mm2 = max(map(cv2.contourArea, _contours(tissue)), default=0) * cell_mm**2
    scale = float(np.clip(2 * np.sqrt(largest_mm2 / np.pi) / _FULL_SIZE_MM, _LEAST_SCALE, 1))
    solid = _solid_tissue(tissue, cell_mm, scale)
    lung = _lungs(coarse, tissue, solid, cell_mm / scale)
    body = solid | lung
    if lung.any():  # A chest wall can be as thin as a couch, so the opening may have removed it.
        body |= tissue & (depth_mm(~lung, cell_mm) < _CHEST_WALL_MM)
    return CtSlice(index, pixel_mm, hu, coarse, _filled(_contours(body), body), lung)


def _contours(mask: Mask) -> list[np.ndarray]:
    """The outer contour of each connected region of the mask, in OpenCV's form."""
    return list(cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])


def _filled(contours: list[np.ndarray], like: Mask) -> Mask:
    """A mask with the shape of `like`, which is true on and inside the contours."""
    return cv2.drawContours(np.zeros(like.shape, np.uint8), contours, -1, (1,), cv2.FILLED).view(np.bool_)


def _solid_tissue(tissue: Mask, cell_mm: float, scale: float) -> Mask:
    """Remove the thin things around the patient, such as the couch, a head rest, tubes and clothes."""
    depth = depth_mm(tissue, cell_mm)
    opened = tissue & (depth_mm(depth < _OPENING_RADIUS_MM, cell_mm) < _OPENING_RADIUS_MM + 0.5 * cell_mm)
    count, labels = cv2.connectedComponents(opened.view(np.uint8), connectivity=4)
    is_thick = np.bincount(labels[depth > scale * _LEAST_BODY_DEPTH_MM], minlength=count) > 0
    return is_thick.take(np.asarray(labels, np.intp))


def _lungs(coarse: Image, tissue: Mask, solid: Mask, cell_mm: float) -> Mask:
    """Find the regions of low density that tissue encloses, and that hold parenchyma or vessels.

    The search covers the body's convex hull, and not only its holes, so it finds a lung that the field of
    view cuts open. Bowel gas and the air beside an arm are rejected because they are empty. Couch foam has
    the density of lung, and is rejected because tissue does not enclose it. `cell_mm` is the size that a
    cell would have if the body were full size.
    """
    lungs = np.zeros_like(tissue)
    if not solid.any():
        return lungs
    hull = _filled([cv2.convexHull(np.concatenate(_contours(solid)))], solid)
    detail_hu = coarse - cv2.medianBlur(coarse, 5)
    for contour in _contours(hull & ~tissue):
        if cv2.contourArea(contour) * cell_mm**2 < _LEAST_LUNG_MM2:
            continue
        region = _filled([contour], tissue)
        core = depth_mm(region & ~solid, cell_mm) > _CORE_DEPTH_MM
        core_mm2 = core.sum() * cell_mm**2
        if core_mm2 < _LEAST_CORE_MM2:
            continue
        rim = cv2.dilate(region.view(np.uint8), None).view(np.bool_) & ~region  # type: ignore[call-overload]
        rim_share = tissue[rim].mean() if rim.any() else 0.0
        density_hu = np.quantile(coarse[core], 0.3)  # A low quantile looks past the vessels.
        vessel_share = (detail_hu[core] > _VESSEL_CONTRAST_HU).mean()
        has_vessels = vessel_share > _VESSEL_SHARE and core_mm2 > _VESSEL_CORE_MM2
        is_closed_lung = rim_share > _CLOSED_RIM_SHARE and (density_hu > _CLOSED_PARENCHYMA_HU or has_vessels)
        is_open_lung = rim_share > _OPEN_RIM_SHARE and density_hu > _OPEN_PARENCHYMA_HU and has_vessels
        if is_closed_lung or is_open_lung:
            lungs |= region & ~solid
    return lungs
