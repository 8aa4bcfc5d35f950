"""Where the inserts of the Catphan and ACR phantoms lie, and the CT numbers that are published for them.

An insert is named by its place among the others, so a scanner whose CT numbers are wrong does not rename it.
"""

import itertools
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from reconiq.measures.phantom.discs import Disc
from reconiq.report import Verdict
from reconiq.volume import FloatArray

_NEAR_MM = 3  # A disc is taken for an insert if it lies this near to the insert's place. This is our choice.
_SIZE_RATIO = 1.35  # Its radius must be within this ratio of the insert's.
_LIKE_HU, _LIKE_SHARE = 70, 0.4  # Its CT number must be this near, which allows for a low voltage or a fault.
_FEWEST_MATCHES = 4
_LIMITS_KV = (120, 130)  # The CT numbers of plastics and bone change with the voltage.


class Material(StrEnum):
    AIR = "air"
    PMP = "pmp"
    POLYETHYLENE = "polyethylene"
    POLYSTYRENE = "polystyrene"
    WATER = "water"
    ACRYLIC = "acrylic"
    DELRIN = "delrin"
    BONE = "bone"
    TEFLON = "teflon"


class Slot(NamedTuple):
    """An insert's place, in degrees clockwise from 3 o'clock on the phantom's circle of inserts.

    An insert that `may_lack`, such as a vial of water that is left empty, counts only where it is seen.
    """

    material: Material
    angle_deg: float
    radius_mm: float
    may_lack: bool = False


@dataclass(frozen=True)
class Layout:
    """One model of phantom. `limits_hu` holds the least and most CT number of each material, from `basis`.

    `median_within_mm` is set if an insert is customarily read as the median of a region of that radius.
    """

    name: str
    circle_mm: float
    slots: tuple[Slot, ...]
    basis: str
    limits_hu: dict[Material, tuple[float, float]]
    median_within_mm: float | None = None

    def usual_hu(self, material: Material) -> float:
        return sum(self.limits_hu[material]) / 2

    def verdict(self, material: Material, hu: float, kvp: float | None, spectral: str | None) -> Verdict:
        """Air and water define the scale, so their limits hold at every voltage and energy."""
        is_usual_beam = kvp and _LIMITS_KV[0] <= round(kvp) <= _LIMITS_KV[1] and not spectral
        if not (is_usual_beam or material in (Material.AIR, Material.WATER)):
            given = "a spectral image" if spectral else f"at {kvp:g} kV" if kvp else "of no stated voltage"
            return Verdict.not_assessed(
                "the limits are for {} to {} kV, and this is {}".format(*_LIMITS_KV, given)
            )
        least, most = self.limits_hu[material]
        return Verdict.against(hu, self.basis, least=least, most=most)


# The ranges that the Catphan's manual gives for its sensitometry inserts, as pylinac quotes them.
_CATPHAN_HU: dict[Material, tuple[float, float]] = {
    Material.AIR: (-1046, -986),
    Material.PMP: (-220, -172),
    Material.POLYETHYLENE: (-121, -87),
    Material.POLYSTYRENE: (-65, -29),
    Material.WATER: (-7, 7),
    Material.ACRYLIC: (92, 137),
    Material.DELRIN: (344, 387),
    Material.TEFLON: (941, 1060),
}
# The criteria of the ACR's CT accreditation programme.
_ACR_HU: dict[Material, tuple[float, float]] = {
    Material.AIR: (-1005, -970),
    Material.POLYETHYLENE: (-107, -84),
    Material.WATER: (-7, 7),
    Material.ACRYLIC: (110, 135),
    Material.BONE: (850, 970),
}


def _catphan(vial_deg: float, **angles_deg: float) -> Layout:
    """The rods are so small that a kernel's overshoot moves their value with the region, so pylinac's is used."""
    slots = (Slot(Material(name), angle_deg, 6.1) for name, angle_deg in angles_deg.items())
    vial = Slot(Material.WATER, vial_deg, 5.5, may_lack=True)
    return Layout("Catphan", 58.5, (*slots, vial), "Catphan manual's range", _CATPHAN_HU, median_within_mm=5)


LAYOUTS = (
    # The first is that of the Catphan 503, 504, 600 and 604, and the second is that of the 700.
    _catphan(90, air=-90, teflon=-60, delrin=0, acrylic=60, polystyrene=120, polyethylene=180, pmp=-120),
    _catphan(-135, air=-90, teflon=90, delrin=165, acrylic=-60, polystyrene=120, polyethylene=15, pmp=-120),
    Layout(
        "ACR phantom",
        63,
        (
            Slot(Material.AIR, 45, 12.5),
            Slot(Material.ACRYLIC, 135, 12.5),
            Slot(Material.WATER, 180, 12.5),
            Slot(Material.POLYETHYLENE, -135, 12.5),
            Slot(Material.BONE, -45, 12.5),
        ),
        "ACR CT accreditation",
        _ACR_HU,
    ),
)


class Match(NamedTuple):
    """A layout as it lies in an image: the (slot, 2) places of its slots, and the disc that each one holds.

    `others` are the discs on its circle that have no slot, such as the bones of a Catphan 604.
    """

    layout: Layout
    centres_mm: FloatArray
    discs: list[Disc | None]
    others: list[Disc]


def match_layout(discs: list[Disc]) -> Match | None:
    """The known layout that explains the most discs, at any rotation and seen from either end."""
    matches = (each for layout in LAYOUTS for each in _matches(layout, discs))
    return max(matches, key=lambda match: sum(disc is not None for disc in match.discs), default=None)


def _matches(layout: Layout, discs: list[Disc]) -> list[Match]:
    """Each pair of discs that could be the air and the densest insert fixes a pose, which the others must bear out.

    Places are complex numbers here, column + i row, so that a rotation is a product.
    """
    seen = np.array([complex(*disc.centre_mm[::-1]) for disc in discs])
    usual_hu = np.array([layout.usual_hu(slot.material) for slot in layout.slots])
    ratios = np.divide.outer([slot.radius_mm for slot in layout.slots], [disc.radius_mm for disc in discs])
    apart_hu = abs(np.subtract.outer(usual_hu, [disc.hu for disc in discs]))
    alike = (abs(np.log(ratios)) < np.log(_SIZE_RATIO)) & (
        apart_hu < _LIKE_HU + _LIKE_SHARE * abs(usual_hu)[:, None]
    )
    air, dense = usual_hu.argmin(), usual_hu.argmax()
    is_fixed = np.array([not slot.may_lack for slot in layout.slots])
    matches = []
    for hand, first, second in itertools.product(
        (1, -1), np.flatnonzero(alike[air]), np.flatnonzero(alike[dense])
    ):
        drawn = np.asarray(
            layout.circle_mm * np.exp(1j * hand * np.radians([slot.angle_deg for slot in layout.slots])),
            np.complex128,
        )
        places = _posed(drawn, drawn[[air, dense]], seen[[first, second]])
        # Two inserts that lie close together fix the rotation only roughly, so it is fitted again to all.
        slots, held = np.nonzero(alike & (abs(places[:, None] - seen) < 2 * _NEAR_MM))
        if len(slots) < _FEWEST_MATCHES:
            continue
        places = _posed(drawn, drawn[slots], seen[held])
        near = abs(places[:, None] - seen) < _NEAR_MM
        holds = (alike & near).any(axis=1)
        has_stranger = (is_fixed & near.any(axis=1) & ~holds).any()
        # Only an insert that is like the phantom's body, as acrylic and water are, can fail to be seen.
        is_missed = is_fixed & ~holds & ((usual_hu < -80) | (usual_hu > 200))
        if holds.sum() >= _FEWEST_MATCHES and not (has_stranger or is_missed.any()):
            found = [discs[row.argmax()] if row.any() else None for row in alike & near]
            axis = _posed(np.zeros(1, complex), drawn[slots], seen[held])
            is_other = (abs(abs(seen - axis) - layout.circle_mm) < _NEAR_MM) & ~near.any(axis=0)
            others = list(itertools.compress(discs, is_other))
            matches.append(Match(layout, np.c_[places.imag, places.real], found, others))
    return matches


def _posed(
    drawn: np.typing.NDArray[np.complex128],
    anchors: np.typing.NDArray[np.complex128],
    seen: np.typing.NDArray[np.complex128],
) -> np.typing.NDArray[np.complex128]:
    """Turn and shift the drawing so that its anchors lie nearest to where they were seen."""
    turn = np.exp(1j * np.angle(np.vdot(anchors - anchors.mean(), seen - seen.mean())))
    return np.asarray((drawn - anchors.mean()) * turn + seen.mean())
