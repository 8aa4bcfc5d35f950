"""Finding the scans that each observer can learn from, and splitting their patients for training and evaluation."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reconiq.errors import DamagedSlice, Unmeasurable
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.mr.scan import MrScan
from reconiq.reading import read
from reconiq.volume import Modality
from reconiq_training.detectability.design import IN_LUNG, OBSERVERS, Observer
from reconiq_training.detectability.examples import Examples
from reconiq_training.detectability.lung import lung_examples
from reconiq_training.detectability.tissue import tissue_examples, tissue_setting

_MOST_SLICES = (
    4  # A series counts for at most this many slices, so a few long ones cannot outweigh many patients.
)


class Usable(NamedTuple):
    """A series that an observer can learn from. `patient` is a checksum that identifies its patient."""

    observer: Observer
    patient: int
    scan: CtScan | MrScan
    slices: int

    def examples(self, per_slice: int, rng: np.random.Generator) -> Examples:
        if self.observer is IN_LUNG and isinstance(self.scan, CtScan):
            return lung_examples(self.scan, self.patient, per_slice * self.slices, rng)
        return tissue_examples(self.scan, self.patient, per_slice * self.slices, rng)


def usable_scans(
    paths: Sequence[Path], modality: str | None = None, observers: Sequence[Observer] = OBSERVERS
) -> Iterator[Usable]:
    """Yield each series once for each of the observers whose lesions can be inserted into it.

    `modality` is for files that state none. A series that names no patient counts as a patient of its own.
    """
    for found in read(paths, modality=modality):
        if found.volume is None:
            continue
        if not (wanted := [each for each in observers if each.modality is found.volume.modality]):
            continue
        try:
            scan = CtScan(found.volume) if found.volume.modality is Modality.CT else MrScan(found.volume)
        except DamagedSlice:
            continue
        identity = found.patient or found.volume.series_uid or Path(found.source or "").name
        for observer in wanted:
            with suppress(Unmeasurable, DamagedSlice):
                slices = min(_usable_slices(observer, scan), _MOST_SLICES)
                yield Usable(observer, zlib.crc32(identity.encode()), scan, slices)


def _usable_slices(observer: Observer, scan: CtScan | MrScan) -> int:
    """The number of sampled slices. This raises `Unmeasurable` if the scan lacks something that the observer needs."""
    if observer is IN_LUNG and isinstance(scan, CtScan):
        _ = scan.thickness_mm, scan.patches(200), scan.resolution
        return len(scan.lung_slices)
    tissue_setting(scan).trial(scan.task.diameter_mm, 200)
    return len(scan.slices)


def lung_scans(paths: Sequence[Path]) -> Iterator[tuple[int, CtScan]]:
    """Yield each series that nodules can be inserted into, with its patient."""
    for each in usable_scans(paths, observers=[IN_LUNG]):
        assert isinstance(each.scan, CtScan)
        yield each.patient, each.scan


def is_held_out(patient: int) -> bool:
    """Whether a patient is kept for evaluation. A quarter are, and adding data never moves one across."""
    return patient % 4 == 0
