"""The scans that are probed, from whatever the caller has: paths, volumes, arrays or raw data."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from reconiq.errors import InvalidInput, LimitExceeded, Unmeasurable
from reconiq.measures.ct.slices import FLOOR_HU
from reconiq.probing.methods import called, checked_images
from reconiq.probing.raw import Array, RawScan
from reconiq.probing.tissue import Tissue
from reconiq.reading import Found, Source, read, read_volume
from reconiq.reading.found import BAD_INPUT
from reconiq.reading.given import SpacingLike
from reconiq.volume import Image, Modality, Volume

Scans = Source | Volume | RawScan | Iterable[Source | Volume | RawScan]
MOST_SLICES = 32
_MOST_VOXELS = 2**28  # All the scans stay in memory, with each method's output for them.


@dataclass(frozen=True, eq=False)
class Subject:
    """The part of one scan that is probed.

    indices: the volume's slices that are in `images`.
    images: (slice, row, column), as they are without lesions or processing.
    """

    name: str
    volume: Volume
    indices: range
    images: Image = field(repr=False)
    tissue: Tissue = field(repr=False)
    found: Found | None = field(default=None, repr=False)
    raw: RawScan | None = field(default=None, repr=False)

    @property
    def modality(self) -> Modality:
        return self.volume.modality

    @property
    def pixel_mm(self) -> tuple[float, float]:
        return self.tissue.pixel_mm

    @property
    def thickness_mm(self) -> float:
        return self.tissue.thickness_mm

    def given(self, images: Image) -> Array:
        """What a method receives, if the patient were as in `images`."""
        if self.raw is None:
            return images
        return np.array(called("`degrade`", self.raw.degrade, self._measured(images)))

    def unprocessed(self, images: Image) -> Image:
        """What is seen without the method, if the patient were as in `images`."""
        return images if self.raw is None else _conventional(self.raw, self._measured(images))

    def _measured(self, images: Image) -> Array:
        """The real data, with its own noise, plus the change that the lesions make to noiseless data."""
        data = np.asarray(cast(RawScan, self.raw).data)
        measured = data + (self._projected(images) - self._projection)
        return np.asarray(measured, np.result_type(data, np.float32))

    @cached_property
    def _projection(self) -> Array:
        return self._projected(self.images)

    def _projected(self, images: Image) -> Array:
        raw = cast(RawScan, self.raw)
        data = np.array(called("`forward`", raw.forward, images.copy()))
        if data.shape != np.shape(raw.data):
            raise InvalidInput(
                f"`forward` gave the shape {data.shape}, but the data's is {np.shape(raw.data)}"
            )
        return data


def subjects_of(
    scans: Scans,
    spacing: SpacingLike | None = None,
    modality: str | None = None,
    hu_offset: float | None = None,
    slices: int = MOST_SLICES,
    f50_per_mm: float | None = None,
) -> tuple[list[Subject], list[str]]:
    """The scans that can be probed, each cut to its middle `slices`, and the reasons why the others cannot."""
    if not isinstance(slices, int | np.integer) or slices < 1:
        raise InvalidInput(f"slices must be a whole number of at least 1, not {slices!r}")
    if f50_per_mm is not None and not 0.05 <= f50_per_mm <= 5:
        raise InvalidInput(f"f50_per_mm must be 0.05 to 5 cycles per mm, not {f50_per_mm}")
    subjects, skipped = [], []
    for number, (found, raw) in enumerate(_found(scans, spacing, modality, hu_offset), 1):
        try:
            subjects.append(_subject(f"scan {number}", found, raw, slices, f50_per_mm))
        except (*BAD_INPUT, Unmeasurable) as reason:
            skipped.append(f"scan {number} was left out: {reason}")
        if sum(each.images.size for each in subjects) > _MOST_VOXELS:
            raise LimitExceeded(f"a probe takes at most {_MOST_VOXELS:,} voxels; give fewer scans or slices")
    if not subjects:
        raise InvalidInput("; ".join(["there is no scan to probe", *skipped[:3]]))
    if len({each.modality for each in subjects}) > 1:
        raise InvalidInput(
            "the scans hold both CT and MR, whose contrasts do not compare; probe each by itself"
        )
    return subjects, skipped


def _found(
    scans: Scans, spacing: SpacingLike | None, modality: str | None, hu_offset: float | None
) -> Iterator[tuple[Found, RawScan | None]]:
    is_several = isinstance(scans, Iterable) and not (
        isinstance(scans, str | bytes) or hasattr(scans, "__array__")
    )
    sources: list[Any] = list(cast(Iterable[Any], scans)) if is_several else [scans]
    # Paths are read together, since each may be one slice of the same series.
    files = [
        each for each in sources if not (isinstance(each, Volume | RawScan) or hasattr(each, "__array__"))
    ]
    for source in sources:
        if isinstance(source, Volume):
            yield Found(None, source), None
        elif isinstance(source, RawScan):
            images = _conventional(source, np.array(source.data))
            yield Found(None, read_volume(images, modality=source.modality, spacing=source.spacing)), source
        elif hasattr(source, "__array__") or files:
            if not hasattr(source, "__array__"):
                source, files = files, []
            for found in read(source, modality=modality, spacing=spacing, hu_offset=hu_offset):
                yield found, None


def _conventional(raw: RawScan, data: Array) -> Image:
    return checked_images("`conventional`", called("`conventional`", raw.conventional, data))


def _subject(name: str, found: Found, raw: RawScan | None, slices: int, f50_per_mm: float | None) -> Subject:
    if (volume := found.volume) is None:
        raise InvalidInput(found.report.reason if found.report else "it holds no image")
    count = len(volume) if raw else min(slices, len(volume))
    indices = range(first := (len(volume) - count) // 2, first + count)
    images = np.stack([volume.image(index) for index in indices])
    if not np.isfinite(images).all():
        raise InvalidInput("it holds NaN or infinite values")
    if volume.modality is Modality.CT and not raw:
        # Padding lies far below air, where no method expects a value. Noise in air does not, and is kept.
        images[images < 2 * FLOOR_HU + 100] = FLOOR_HU
    images.flags.writeable = False
    positions_mm = volume.positions_mm and volume.positions_mm[indices.start : indices.stop]
    slab = replace(volume, slices=images, positions_mm=positions_mm, labels=(), lost_slices=0)
    return Subject(name, volume, indices, images, Tissue(slab, f50_per_mm, is_raw=bool(raw)), found, raw)
