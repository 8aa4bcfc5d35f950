"""One method's result from its outputs for a trial's copies, and the ranking of several methods."""

import functools
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from reconiq.errors import InvalidInput, Unmeasurable
from reconiq.probing.habits import habits, within_window
from reconiq.probing.methods import check_same_picture, checked_images
from reconiq.probing.observers import Sighting, contrast_kept, dprime, threshold
from reconiq.probing.planting import Copy, Trial
from reconiq.probing.results import FIGURES, NO_PROCESSING, UNITS, Comparison, Probe, TaskResult
from reconiq.probing.structure import Structure, find_structure
from reconiq.report import Measure, Task
from reconiq.runtime.bundle import Bundle
from reconiq.scoring.observer import LearnedObserver
from reconiq.volume import Image

RANDOM_DRAWS = 8  # The mean response of a random method is taken over this many runs.


class _View:
    """All that the figures need from one set of outputs. Only the lesion-free outputs are kept whole."""

    def __init__(self, trial: Trial, output_of: Callable[[Copy], Image], draws: int = 1) -> None:
        self.plains: list[Image] = []
        self.sightings: dict[float, list[Sighting]] = {size: [] for size in trial.layouts}
        self._thresholds: dict[float, Measure] = {}
        self._ladders, self._modality = trial.ladders, trial.subjects[0].modality

        def mean_with(first: Image, copy: Copy) -> Image:
            return sum((output_of(copy) for _ in range(draws - 1)), first) / np.float32(draws)

        for copy in trial.copies:
            output = output_of(copy)
            if (task := copy.task) is None:
                self.plains.append(output)
                mean_plain, is_relative = (
                    mean_with(output, copy),
                    trial.subjects[copy.subject].tissue.is_relative,
                )
                for size, layouts in trial.layouts.items():
                    if copy.subject in layouts:
                        self.sightings[size].append(Sighting(layouts[copy.subject], output, is_relative))
                continue
            seen = self.sightings[task.diameter_mm][-1]
            seen.patches.setdefault(task.contrast_hu, []).append(seen.resampled(output, copy.sites))
            if task in trial.tasks:
                response = seen.windows(mean_with(output, copy) - mean_plain, copy.sites)
                seen.responses.setdefault(task.contrast_hu, []).append(response)

    def threshold(self, size: float) -> Measure:
        if size not in self._ladders:
            raise Unmeasurable("thresholds were not asked for")
        if size not in self._thresholds:
            decide, unit = _observer().in_tissue(self._modality), UNITS[self._modality]
            self._thresholds[size] = threshold(self.sightings[size], self._ladders[size], decide, unit)
        return self._thresholds[size]


_unprocessed: WeakKeyDictionary[Trial, _View] = WeakKeyDictionary()


def _before(trial: Trial) -> _View:
    if trial not in _unprocessed:
        _unprocessed[trial] = _View(trial, trial.unprocessed)
    return _unprocessed[trial]


@functools.cache
def _observer() -> LearnedObserver:
    return LearnedObserver(Bundle.default("detectability"))


def judge(
    trial: Trial, output_of: Callable[[Copy], Any], name: str = "method", is_random: bool = False
) -> Probe:
    """Judge a method by its output for each copy, which is asked for in order.

    It is asked for once, or several times over with `is_random`. An unusable output raises `InvalidInput`.
    """

    def checked(copy: Copy) -> Image:
        subject = trial.subjects[copy.subject]
        output = checked_images(name, output_of(copy), subject.images.shape)
        if copy.task is None:
            check_same_picture(name, output, subject.images, subject.modality)
        return output

    result = _probe(trial, _View(trial, checked, RANDOM_DRAWS if is_random else 1), name, is_random)
    seen = [note for pair in zip(trial.subjects, result.outputs, strict=True) for note in habits(*pair)]
    notes = [*dict.fromkeys(seen), *result.notes]
    return replace(result, structure=_structure(trial, result.outputs), notes=notes)


def _structure(trial: Trial, outputs: list[Image]) -> Structure | None:
    found = Structure()
    for scan, (subject, output) in enumerate(zip(trial.subjects, outputs, strict=True)):
        pixel_mm = float(np.sqrt(np.prod(subject.pixel_mm)))
        given, cut_off = within_window(subject, output)
        with suppress(Unmeasurable):
            found += find_structure(
                given, output, modality=subject.modality, pixel_mm=pixel_mm, scan=scan, left_out=cut_off
            )
    return found if found.slices else None


def compared(trial: Trial, probes: Iterable[Probe], failed: dict[str, str] | None = None) -> Comparison:
    """Rank methods by merit, with no processing among them. It wins a tie, and a method without a merit is last."""
    entrants = [_probe(trial, _before(trial), NO_PROCESSING, False), *probes]
    if len({each.name for each in entrants}) < len(entrants):
        raise InvalidInput(f'each method needs a name of its own, and "{NO_PROCESSING}" is taken')
    entrants.sort(key=lambda each: -round(each.merit.value, 4) if each.merit else np.inf)
    return Comparison({each.name: each for each in entrants}, failed or {})


def _probe(trial: Trial, after: _View, name: str, is_random: bool) -> Probe:
    tasks = [_task_result(trial, task, _before(trial), after) for task in trial.tasks]
    notes = [f"the method is random, so its lesions are the mean of {RANDOM_DRAWS} runs"] if is_random else []
    return Probe(name, tasks, _merit(tasks), is_random, notes + trial.notes, trial, after.plains)


def _task_result(trial: Trial, task: Task, before: _View, after: _View) -> TaskResult:
    size, contrast = task.diameter_mm, task.contrast_hu
    if size in trial.unplanted:
        return TaskResult(task, 0, withheld=dict.fromkeys(FIGURES, trial.unplanted[size]))
    going_in, coming_out = before.sightings[size], after.sightings[size]
    if not all(each.response(contrast).any(axis=(1, 2)).all() for each in going_in):
        reason = f"a contrast of {contrast:g} is too faint to change the scan's values"
        return TaskResult(task, 0, withheld=dict.fromkeys(FIGURES, reason))
    detected = functools.cache(lambda view: dprime(view.sightings[size], contrast))
    ways: dict[str, Callable[[], Measure]] = {
        "contrast_kept": lambda: contrast_kept(coming_out, going_in, contrast),
        "dprime_before": lambda: detected(before).measure(least=0),
        "dprime_after": lambda: detected(after).measure(least=0),
        "dprime_ratio": lambda: detected(after).over(detected(before)).measure(least=0),
        "threshold_before": lambda: before.threshold(size),
        "threshold_after": lambda: after.threshold(size),
    }
    figures, withheld = {}, {}
    for name, way in ways.items():
        try:
            figures[name] = way()
        except Unmeasurable as error:
            withheld[name] = str(error)
    return TaskResult(
        task,
        sum(len(each.layout.chosen) for each in going_in),
        **figures,
        withheld=withheld,
        lesion_before=going_in[0].response(contrast).mean(axis=0),
        lesion_after=coming_out[0].response(contrast).mean(axis=0),
    )


def _merit(tasks: list[TaskResult]) -> Measure | None:
    """The ratio of d′ times the square of the contrast kept, which counts up to 1, for the task that fares worst.

    d′ alone would reward a method that dims the noise a little more than the lesion, although a reader's eye has
    noise of its own. A mean over the tasks would let large lesions make up for the loss of small ones.
    """
    merits = []
    for each in tasks:
        if (kept := each.contrast_kept) and (ratio := each.dprime_ratio):
            share = float(np.clip(kept.value, 0, 1))
            value = share**2 * ratio.value
            margin = share * np.hypot(
                share * (ratio.high - ratio.value), 2 * ratio.value * (kept.high - kept.value)
            )
            merits.append(Measure(value, max(value - margin, 0), value + margin))
    return min(merits, key=lambda each: each.value, default=None)
