"""The study's scans, simulated once and kept in a work folder, so that scoring them again is cheap."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from reconiq.volume import Image, Mask, Volume
from reconiq_training.simulation.anatomy import Subject, body_mask
from reconiq_training.simulation.lesions import Lesion, Shape, with_lesions
from reconiq_training.simulation.protocol import Pose, Protocol
from reconiq_training.simulation.scanner import Scanner, as_volume, scan, slice_positions, stored

SHAPES = tuple(Shape)
_SITES_APART_MM = (
    16.0  # Lesions lie on a grid of this step, so that each is measured clear of its neighbours.
)
_CLEARANCE_MM = 5.0  # A lesion's centre lies at least this far inside its tissue.
_ROUND_SHARE = 0.65  # This share of the lung nodules are round, and the rest are elliptical.
_REGION_THICKNESS_MM = (
    5.0  # Tissues are mapped at one thickness, so every condition is tested on the same anatomy.
)
_LEAN_HU, _FAT_HU = (-40, 400), (-170, -40)  # Lean tissue has the range that `noise_hu` is defined on.
_BODY_ABOVE_HU, _LUNG_BELOW_HU = -500, -600


class Repeats(NamedTuple):
    """Repeat scans of one subject under one protocol.

    absent, present: (repeat, slice, row, column) in HU, without and with lesions. The two scans of one repeat
        share their noise, so their difference shows the lesions as they were reconstructed.
    tissue, fat: (slice, row, column), true well inside lean tissue, where d′ is defined, and well inside fat.
    sites: (lesion, 5), each lesion's repeat, slice, row, column and index into `SHAPES`.
    """

    absent: NDArray[np.int16]
    present: NDArray[np.int16]
    tissue: Mask
    fat: Mask
    sites: NDArray[np.int64]


@dataclass(frozen=True)
class Archive:
    """The simulated scans of one subject, cached in `folder`. Delete the folder after changing the simulator."""

    name: str
    subject: Subject
    folder: Path
    slices: int

    @cached_property
    def home(self) -> Path:
        """The subject's own folder. It is named by a hash of the anatomy, so no other subject finds these scans."""
        outline = self.subject.slab(self.subject.length_mm / 2, 1.0)[::8, ::8] > -500
        return self.folder / hashlib.sha256(outline.tobytes()).hexdigest()[:12]

    def volume(self, voxels: NDArray[np.int16], protocol: Protocol) -> Volume:
        positions = slice_positions(self.subject, self.slices)
        return as_volume(voxels, protocol, self.subject.field_mm / protocol.pixels, positions)

    def repeats(self, protocol: Protocol, count: int) -> Repeats:
        """Scan the subject `count` times without moving it, so that the repeats differ only in their noise."""
        return Repeats(
            **self._cached(("repeats", protocol, count), lambda: self._repeat(protocol, count)._asdict())
        )

    def with_strengths(self, protocol: Protocol, count: int, sphere: float, nodule: float) -> Repeats:
        """The same repeats, with the contrasts of the spheres and of the nodules multiplied by these factors."""

        def simulate() -> dict[str, Any]:
            return {"present": self._repeat(protocol, count, (sphere, nodule), with_absent=False).present}

        return self.repeats(protocol, count)._replace(
            **self._cached(("strengths", protocol, count, sphere, nodule), simulate)
        )

    def rescan(self, protocol: Protocol, seed: int) -> Volume:
        """Scan the subject once, with the noise and the position on the couch that `seed` gives."""

        def simulate() -> dict[str, Any]:
            made = scan(self.subject, protocol, slices=self.slices, pose=pose_of(seed), seed=seed)
            return {"voxels": made.slices}

        return self.volume(self._cached(("rescan", protocol, seed), simulate)["voxels"], protocol)

    def _cached(self, recipe: tuple[Any, ...], simulate: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Load the arrays that are cached for this recipe, after simulating them if there are none."""
        key = hashlib.sha256(repr((recipe, self.slices)).encode()).hexdigest()[:16]
        path = self.home / f"{key}.npz"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(".part.npz")
            np.savez(unfinished, **simulate())
            unfinished.replace(path)
        with np.load(path) as arrays:
            return dict(arrays)

    def _repeat(
        self,
        protocol: Protocol,
        count: int,
        strengths: tuple[float, float] = (1, 1),
        with_absent: bool = True,
    ) -> Repeats:
        """Simulate the repeats, with spheres in lean tissue and nodules in lung added before projection."""
        subject, scanner = self.subject, Scanner(self.subject, protocol)
        absent, present = np.empty((2, count, self.slices, protocol.pixels, protocol.pixels), np.int16)
        (tissue, fat), sites = np.empty((2, *absent.shape[1:]), bool), []
        noise_seed = int.from_bytes(hashlib.sha256(str(protocol).encode()).digest()[:4])
        middle = (protocol.pixels - 1) / 2
        for index, z_mm in enumerate(slice_positions(subject, self.slices)):
            slab = subject.slab(z_mm, protocol.thickness_mm)
            tissue[index], fat[index], lung = _regions(
                subject.slab(z_mm, _REGION_THICKNESS_MM), protocol.pixels, scanner.pixel_mm
            )
            plain = scanner.project(slab) if with_absent else None
            for repeat in range(count):
                rng = np.random.default_rng([index, repeat])
                lesions = []
                for row, column in _grid(protocol.pixels, scanner.pixel_mm, rng):
                    nodule = Shape.ROUND if rng.random() < _ROUND_SHARE else Shape.ELLIPTICAL
                    if tissue[index, row, column] or lung[row, column]:
                        shape = nodule if lung[row, column] else Shape.SPHERE
                        row_mm, column_mm = (np.array([row, column]) - middle) * scanner.pixel_mm
                        strength = strengths[shape is not Shape.SPHERE]
                        lesions.append(
                            Lesion(shape, z_mm, row_mm, column_mm, 45.0 * rng.integers(4), strength)
                        )
                        sites.append((repeat, index, row, column, SHAPES.index(shape)))
                marked = with_lesions(slab, subject.pixel_mm, z_mm, protocol.thickness_mm, lesions)
                seed = (noise_seed, index, repeat)
                if plain is not None:
                    absent[repeat, index] = stored(scanner.image(plain, seed))
                present[repeat, index] = stored(scanner.image(scanner.project(marked), seed))
        return Repeats(absent, present, tissue, fat, np.array(sites).reshape(-1, 5))


def pose_of(seed: int) -> Pose:
    """A position within 5 mm along the couch, 8 mm across it and 3° of rotation.

    Each run of ten seeds has one shift along the couch, so those scans cut the same slabs from the subject.
    The shifts follow the golden ratio, which spreads them evenly.
    """
    row_mm, column_mm, turn_deg = np.random.default_rng(seed).uniform(-1, 1, 3) * (8, 8, 3)
    return Pose(10 * ((0.5 + seed // 10 * (math.sqrt(5) - 1) / 2) % 1) - 5, row_mm, column_mm, turn_deg)


def _grid(pixels: int, pixel_mm: float, rng: np.random.Generator) -> list[tuple[int, int]]:
    """The (row, column) pixels of a square grid with a random offset."""
    step = math.ceil(_SITES_APART_MM / pixel_mm)
    rows, columns = (range(step + rng.integers(step), pixels - step, step) for _ in range(2))
    return [(row, column) for row in rows for column in columns]


def _regions(slab_hu: Image, pixels: int, pixel_mm: float) -> list[Mask]:
    """The (row, column) masks of lean tissue, fat and lung, from the subject itself and not from a scan of it."""
    hu = cv2.resize(slab_hu, (pixels, pixels), interpolation=cv2.INTER_AREA)
    smooth = cv2.GaussianBlur(hu, (0, 0), 1.5 / pixel_mm)
    lung = body_mask(hu > _BODY_ABOVE_HU, pixel_mm) & (smooth < _LUNG_BELOW_HU)
    lean, fat = (hu > _LEAN_HU[0]) & (hu < _LEAN_HU[1]), (hu > _FAT_HU[0]) & (hu <= _FAT_HU[1])
    return [
        cv2.distanceTransform(region.view(np.uint8), cv2.DIST_L2, 5) * pixel_mm > _CLEARANCE_MM
        for region in (lean, fat, lung)
    ]
