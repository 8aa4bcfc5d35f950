"""A series as a measure's function receives it."""

import functools
from collections.abc import Callable, Hashable
from threading import RLock
from typing import Any, Concatenate, ParamSpec, TypeVar

from reconiq.borrowed import Borrowed
from reconiq.errors import Unmeasurable
from reconiq.measures.common.survey import Background, take_survey
from reconiq.report import Anatomy, ContrastDetail, Module, Task
from reconiq.volume import Volume


class Scan:
    """One volume, the task, reference and loans that it is scored with, and the work that its measures share.

    The constructor decodes and screens every slice, and raises `DamagedSlice` if most are damaged. Each
    modality has a subclass that adds its own physics.
    """

    def __init__(
        self,
        volume: Volume,
        task: Task | None = None,
        reference: Volume | None = None,
        borrowed: Borrowed | None = None,
    ) -> None:
        self.volume, self.reference = volume, reference
        self.task = Task(task.diameter_mm, task.contrast_hu) if task else Task()
        self.wants_contrast_detail = isinstance(task, ContrastDetail)
        self.borrowed = borrowed or Borrowed()
        self.survey = take_survey(volume, self.background)
        self.cache: dict[Hashable, Any] = {}
        self.locks: dict[Hashable, RLock] = {}

    @property
    def background(self) -> Background | None:
        """The levels that tell the patient from the air, or None if the pixel values have no fixed scale."""
        return None

    def check_values(self) -> None:
        """Raise `Unmeasurable` if the pixel values were altered in a way that spoils every measure."""

    @property
    def anatomy(self) -> Anatomy:
        """The part of the body that the pixels show, if this modality can tell."""
        return Anatomy.UNKNOWN

    @property
    def modules(self) -> list[Module]:
        """The parts of a phantom that the slices pass through, if this modality can tell."""
        return []

    @property
    def thickness_mm(self) -> float:
        """The slice thickness, rounded because its last digits vary with the file format."""
        if self.volume.thickness_mm is None:
            raise Unmeasurable("the slice thickness is not stated; give three numbers with --spacing")
        return round(self.volume.thickness_mm, 4)


AnyScan = TypeVar("AnyScan", bound=Scan)
Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")


def once_per_scan(
    work: Callable[Concatenate[AnyScan, Arguments], Outcome],
) -> Callable[Concatenate[AnyScan, Arguments], Outcome]:
    """Cache a function's result on the scan that is its first argument, for measures that share a step.

    The other arguments must be hashable, and are part of the key. An `Unmeasurable` is cached too, and is
    raised again for each caller. A second thread that needs the step waits for the first to finish it.
    """

    @functools.wraps(work)
    def cached(scan: AnyScan, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Outcome:
        key = (work, arguments, *options.items())
        with scan.locks.setdefault(key, RLock()):
            if key not in scan.cache:
                try:
                    scan.cache[key] = work(scan, *arguments, **options)
                except Unmeasurable as reason:
                    # Only the message is kept, because the error's traceback would keep the pixels in memory.
                    scan.cache[key] = type(reason)(*reason.args)
        if isinstance(scan.cache[key], Unmeasurable):
            raise type(scan.cache[key])(*scan.cache[key].args)
        return scan.cache[key]

    return cached
