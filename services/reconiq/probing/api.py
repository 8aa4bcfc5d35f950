"""`reconiq.probe`: run methods on scans with and without lesions."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, overload

from reconiq.errors import InvalidInput
from reconiq.probing.judging import compared, judge
from reconiq.probing.methods import Method, called, checked_images, differ
from reconiq.probing.planting import LESIONS, Copy, Trial, plant
from reconiq.probing.results import NO_PROCESSING, Comparison, Probe
from reconiq.probing.subjects import MOST_SLICES, Scans, subjects_of
from reconiq.reading.given import SpacingLike
from reconiq.report import Task


@overload
def probe(function: Mapping[str, Method], scans: Scans, *tasks: Any, **options: Any) -> Comparison: ...
@overload
def probe(function: Method, scans: Scans, *tasks: Any, **options: Any) -> Probe: ...
def probe(
    function: Method | Mapping[str, Method],
    scans: Scans,
    tasks: Task | Iterable[Task] | None = None,
    *,
    spacing: SpacingLike | None = None,
    modality: str | None = None,
    hu_offset: float | None = None,
    lesions: int = LESIONS,
    slices: int = MOST_SLICES,
    thresholds: bool = True,
    f50_per_mm: float | None = None,
    seed: int = 0,
) -> Probe | Comparison:
    """Put lesions into scans before a method, and measure what is left of them after it.

    Parameters
    ----------
    function
        Takes and returns one (slice, row, column) array, in HU for CT. For a `RawScan` it takes the data instead.
        Several functions, by name, are ranked in a `Comparison`.
    scans
        A file, folder, zip, volume, array or `RawScan`, or a list of them.
    tasks
        The lesions. In MR their contrast is in percent of the local signal.
    spacing, modality, hu_offset
        As for `reconiq.score`. The spacing is (slice, row, column) in mm.
    lesions
        About how many to plant for each task, over all the scans.
    slices
        How many of each scan's middle slices the function is given.
    thresholds
        Whether to find the learned observer's thresholds, which takes three more contrasts for each size.
    f50_per_mm
        The frequency at which the scanner's MTF falls to half, in place of what the scans show.
    seed
        Chooses the lesions' places.
    """
    methods = dict(function) if isinstance(function, Mapping) else {_name_of(function): function}
    if not methods or not all(isinstance(name, str) and callable(each) for name, each in methods.items()):
        raise InvalidInput("give a function first, or a dict of functions by name, and then the scans")
    if NO_PROCESSING in methods:
        raise InvalidInput(f'"{NO_PROCESSING}" is always in the ranking; give your method another name')
    subjects, skipped = subjects_of(scans, spacing, modality, hu_offset, slices, f50_per_mm)
    trial = plant(subjects, tasks, seed, lesions, thresholds)
    trial.notes.extend(skipped)
    if not isinstance(function, Mapping):
        return run_on(trial, *methods.popitem())
    return ranked(trial, {name: partial(run_on, trial, name, method) for name, method in methods.items()})


def ranked(trial: Trial, ways: Mapping[str, Callable[[], Probe]]) -> Comparison:
    """Judge each method in its own way. One that fails is set aside, unless they all do."""
    probes, failed = [], dict[str, str]()
    for name, way in ways.items():
        try:
            probes.append(way())
        except InvalidInput as error:
            if len(failed) == len(ways) - 1:
                raise InvalidInput("; ".join([*failed.values(), str(error)])) from error
            failed[name] = str(error)
    return compared(trial, probes, failed)


def _name_of(function: Method) -> str:
    name = str(getattr(function, "__name__", type(function).__name__))
    return "the method" if name in ("<lambda>", "partial") else name


def run_on(trial: Trial, name: str, method: Method) -> Probe:
    def run(copy: Copy) -> Any:
        return called(name, method, trial.given(copy))

    plain, shape = trial.copies[0], trial.subjects[0].images.shape
    first, second = (checked_images(name, run(plain), shape) for _ in range(2))
    unused = {plain: first}
    return judge(
        trial, lambda copy: unused.pop(copy) if copy in unused else run(copy), name, differ(first, second)
    )
