"""The copies of some scans that a method must process. They follow from the pixels, the tasks and a seed alone.

Nothing here depends on what a method gives back, so the copies can be written out and processed elsewhere.
"""

import functools
import hashlib
import string
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from reconiq.errors import InvalidInput, Unmeasurable
from reconiq.probing.raw import Array
from reconiq.probing.subjects import Subject
from reconiq.probing.tissue import Places, Sites, Tissue, local_signal
from reconiq.report import Task
from reconiq.volume import Image, Modality

LESIONS = 200
_DIAMETERS_MM = (5.0, 3.0, 8.0)
_CONTRASTS = {Modality.CT: (-20.0, -50.0), Modality.MR: (-10.0, -30.0)}
# A nonlinear method treats each contrast differently. So for the threshold, lesions are also planted at these
# multiples of the faintest that can be seen without the method.
_RUNGS = (0.8, 1.6, 4.0)
# Lesions that do not fit into one copy of a scan are spread over several, and over more if they are still very few.
_USUAL_ROUNDS, _MOST_ROUNDS, _SCANT_SHARE = 4, 10, 0.3
_ENOUGH_SHARE = 0.8  # No further copy is made for the sake of the last few lesions.
_FEWEST_PER_SCAN, _FEWEST_ASKED, _MOST_ASKED = 8, 20, 10_000


@dataclass(frozen=True, eq=False)
class Copy:
    """One array for the method: a subject, by its index, with the task's lesion at each site or with none."""

    name: str
    subject: int
    task: Task | None
    sites: Sites = field(repr=False)


@dataclass(frozen=True, eq=False)
class Layout:
    """Where lesions of one size lie in one subject. Each of `rounds` indexes places that fit into one copy."""

    places: Places
    rounds: list[NDArray[np.intp]]

    @property
    def chosen(self) -> NDArray[np.intp]:
        return np.concatenate(self.rounds)


@dataclass(frozen=True, eq=False)
class Trial:
    """Everything that is planted.

    layouts: by diameter and then by subject. A subject that has no room for a size is absent.
    unplanted: why a diameter fits into no subject.
    ladders: by diameter, the depths of the dark lesions from which the threshold is found, in rising order.
    """

    subjects: list[Subject]
    tasks: list[Task]
    copies: list[Copy] = field(repr=False)
    layouts: dict[float, dict[int, Layout]] = field(repr=False)
    unplanted: dict[float, str]
    ladders: dict[float, list[float]]
    whole_numbers: bool
    notes: list[str]

    def given(self, copy: Copy) -> Array:
        """A fresh array for the method, which is free to alter it."""
        return self.subjects[copy.subject].given(self._patient(copy))

    def unprocessed(self, copy: Copy) -> Image:
        """The images of a copy without the method."""
        return self.subjects[copy.subject].unprocessed(self._patient(copy))

    @property
    def fingerprint(self) -> str:
        """A digest of the pixels and of every lesion's place, size and contrast."""
        digest = hashlib.sha256()
        for subject in self.subjects:
            digest.update(subject.images.tobytes())
        for copy in self.copies:
            digest.update(copy.name.encode() + copy.sites.astype("<i8").tobytes())
        return digest.hexdigest()

    def _patient(self, copy: Copy) -> Image:
        subject = self.subjects[copy.subject]
        images, tissue = subject.images.copy(), subject.tissue
        if copy.task is None:
            return images
        diameter_mm = copy.task.diameter_mm
        places = self.layouts[diameter_mm][copy.subject].places
        contrasts = np.full(len(copy.sites), copy.task.contrast_hu, np.float32)
        if tissue.is_relative:
            contrasts *= local_signal(subject.images, copy.sites, places) / 100
        lesion = functools.cache(functools.partial(tissue.lesion, diameter_mm, places.window))
        down, across = np.floor_divide(places.window, 2)
        for (index, row, column), contrast in zip(copy.sites, contrasts, strict=True):
            offsets_mm = np.abs(tissue.positions_mm - tissue.positions_mm[index]).round(3)
            for crossed in np.flatnonzero(offsets_mm < (diameter_mm + tissue.thickness_mm) / 2):
                change = contrast * lesion(offsets_mm[crossed])
                window = images[crossed, row - down : row + down + 1, column - across : column + across + 1]
                if tissue.is_relative:
                    change = np.maximum(change, -np.abs(window))  # A magnitude cannot fall below zero.
                window += np.rint(change) if self.whole_numbers else change
        return images


def plant(
    subjects: list[Subject],
    tasks: Task | Iterable[Task] | None = None,
    seed: int = 0,
    lesions: int = LESIONS,
    thresholds: bool = True,
    whole_numbers: bool = False,
) -> Trial:
    """Lay out about `lesions` lesions for each task, shared among the subjects.

    With `whole_numbers` each lesion is rounded, as it must be for a file that stores integers.
    """
    wanted = _checked_tasks(tasks, subjects[0].modality)
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InvalidInput(f"the seed must be a whole number of at least 0, not {seed!r}")
    if not _FEWEST_ASKED <= lesions <= _MOST_ASKED:
        raise InvalidInput(f"lesions must be {_FEWEST_ASKED} to {_MOST_ASKED:,}, not {lesions}")
    share = max(int(np.ceil(lesions / len(subjects))), _FEWEST_PER_SCAN)
    notes = [f"{each.name}: {each.tissue.note}" for each in subjects if each.tissue.note]
    layouts: dict[float, dict[int, Layout]] = {}
    unplanted = {}
    for diameter_mm in dict.fromkeys(task.diameter_mm for task in wanted):
        for index, subject in enumerate(subjects):
            try:
                layout = _layout(subject.tissue, diameter_mm, share, seed)
                layouts.setdefault(diameter_mm, {})[index] = layout
            except Unmeasurable as reason:
                unplanted[diameter_mm] = str(reason)
                notes.append(f"{subject.name} has no lesions of {diameter_mm:g} mm: {reason}")
    unplanted = {size: reason for size, reason in unplanted.items() if size not in layouts}
    if not layouts:
        raise Unmeasurable(f"no lesion can be planted: {next(iter(unplanted.values()))}")
    strongest = subjects[0].tissue.strongest
    ladders = {size: _ladder(each.values(), strongest) for size, each in layouts.items() if thresholds}
    rungs = [Task(size, -depth) for size, depths in ladders.items() for depth in depths]
    planted = [task for task in dict.fromkeys(wanted + rungs) if task.diameter_mm in layouts]
    copies = [copy for index in range(len(subjects)) for copy in _copies(index, planted, layouts)]
    return Trial(subjects, wanted, copies, layouts, unplanted, ladders, whole_numbers, notes)


def _checked_tasks(tasks: Task | Iterable[Task] | None, modality: Modality) -> list[Task]:
    if tasks is None:
        return [Task(size, contrast) for size in _DIAMETERS_MM for contrast in _CONTRASTS[modality]]
    given = list(tasks) if isinstance(tasks, Iterable) else [tasks]
    if not given or not all(isinstance(task, Task) for task in given):
        raise InvalidInput("tasks must be a list of reconiq.Task(diameter_mm, contrast_hu)")
    if modality is Modality.MR and any(task.contrast_hu < -100 for task in given):
        raise InvalidInput(
            "in MR a task's contrast is a percentage of the local signal, so it is at least -100"
        )
    return [Task(task.diameter_mm, task.contrast_hu) for task in given]


def _layout(tissue: Tissue, diameter_mm: float, count: int, seed: int) -> Layout:
    """Take places in a random order, and pass over any that is too near to one already in the same copy."""
    places = tissue.places(diameter_mm)
    centres = np.c_[tissue.positions_mm[places.sites[:, 0]], places.sites[:, 1:]]
    apart = [diameter_mm + tissue.thickness_mm, *places.window]
    waiting = np.random.default_rng(seed).permutation(len(centres))
    rounds: list[NDArray[np.intp]] = []
    total = 0
    while len(waiting) and len(rounds) < _MOST_ROUNDS:
        if total >= count * (_ENOUGH_SHARE if len(rounds) < _USUAL_ROUNDS else _SCANT_SHARE):
            break
        free, taken = waiting, list[int]()
        while len(free) and total + len(taken) < count:
            taken.append(free[0])
            free = free[(np.abs(centres[free] - centres[free[0]]) >= apart).any(axis=1)]
        rounds.append(np.array(taken))
        waiting, total = waiting[~np.isin(waiting, taken)], total + len(taken)
    if total < _FEWEST_PER_SCAN:
        raise Unmeasurable(f"too little even tissue is in view for a lesion of {diameter_mm:g} mm")
    return Layout(places, rounds)


def _ladder(layouts: Iterable[Layout], strongest: float) -> list[float]:
    faintest = max(float(np.median([each.places.faintest for each in layouts])), 1e-2)
    return sorted({min(float(f"{rung * faintest:.2g}"), float(strongest)) for rung in _RUNGS})


def _copies(index: int, tasks: list[Task], layouts: dict[float, dict[int, Layout]]) -> list[Copy]:
    copies = [Copy(f"scan{index + 1}-plain", index, None, np.empty((0, 3), np.intp))]
    for task in tasks:
        if layout := layouts[task.diameter_mm].get(index):
            contrast = f"{'m' if task.contrast_hu < 0 else 'p'}{abs(task.contrast_hu):g}"
            stem = f"scan{index + 1}-{task.diameter_mm:g}mm-{contrast}"
            copies += [
                Copy(f"{stem}-{letter}", index, task, layout.places.sites[chosen])
                for letter, chosen in zip(string.ascii_lowercase, layout.rounds, strict=False)
            ]
    return copies
