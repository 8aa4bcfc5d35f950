"""Score files, folders, zips and arrays."""

import functools
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import cast

from reconiq.cores import usable_cores
from reconiq.errors import InvalidInput, Misconfigured, ReconiqError, Unavailable, Unmeasurable
from reconiq.families import family_of
from reconiq.reading import Found, Source, read, read_volume
from reconiq.reading.decoded import decoded_once
from reconiq.reading.found import BAD_INPUT
from reconiq.reading.given import SpacingLike
from reconiq.report import Report, Status, Task
from reconiq.runtime.bundle import Bundle
from reconiq.scoring.assessor import BundledScorer
from reconiq.scoring.faults import fault_reason
from reconiq.scoring.scorer import LocalScorer, Scorer
from reconiq.volume import Volume

_MOST_AT_ONCE = 8  # series; further cores work on the slices of each, which takes less memory
_LONG_BATCH = 12  # series; a shorter batch would not earn back the start of another process


def score(
    source: Source | Volume,
    *,
    spacing: SpacingLike | None = None,
    modality: str | None = None,
    hu_offset: float | None = None,
    reference: Source | Volume | None = None,
    task: Task | None = None,
    scorer: Scorer | None = None,
) -> list[Report]:
    """A report for each DICOM stack and each other image in `source`, and one for each thing skipped.

    Parameters
    ----------
    source
        A file, folder or zip, several of them, or an array of (slice, row, column) or (row, column).
    spacing
        Millimetres as (slice, row, column), (row, column) or one number, for images that state none.
    modality
        "CT" or "MR", for images that state none.
    hu_offset
        What was added to HU to make the values, for images that state no rescale.
    reference
        One volume, against which every image gets `perceptual_reference`.
    task
        The lesion that `dprime` is about.
    scorer
        A `reconiq.rpc.client.Client` to score on a server, or `default_scorer(folders)` for other models.
    """
    return list(
        iter_scores(
            source,
            spacing=spacing,
            modality=modality,
            hu_offset=hu_offset,
            reference=reference,
            task=task,
            scorer=scorer,
        )
    )


def iter_scores(
    source: Source | Volume,
    *,
    spacing: SpacingLike | None = None,
    modality: str | None = None,
    hu_offset: float | None = None,
    reference: Source | Volume | None = None,
    task: Task | None = None,
    scorer: Scorer | None = None,
) -> Iterator[Report]:
    """Like `score`, but yields each report as soon as it and those before it are ready."""
    if isinstance(source, Volume):
        found: Iterable[Found] = [Found(None, source)]
    else:
        found = read(source, modality=modality, spacing=spacing, hu_offset=hu_offset)
    against = read_reference(reference, modality=modality, spacing=spacing, hu_offset=hu_offset)
    return (
        report for _, report in score_each(found, scorer or default_scorer(), task=task, reference=against)
    )


def read_reference(
    reference: Source | Volume | None,
    *,
    modality: str | None,
    spacing: SpacingLike | None,
    hu_offset: float | None,
) -> Volume | None:
    """The one volume in `reference`. Raises `InvalidInput` if there is none, or more than one."""
    if reference is None or isinstance(reference, Volume):
        return reference
    try:
        return read_volume(reference, modality=modality, spacing=spacing, hu_offset=hu_offset)
    except BAD_INPUT as error:
        raise InvalidInput(f"the reference cannot be used: {error}") from error


def score_each(
    found: Iterable[Found],
    scorer: Scorer,
    *,
    task: Task | None = None,
    reference: Volume | None = None,
    at_once: int | None = None,
) -> Iterator[tuple[Found, Report]]:
    """Score several series side by side and give them back in order, reading only a few ahead."""
    if not isinstance(task, Task | None):
        raise InvalidInput("task must be a reconiq.Task(diameter_mm, contrast_hu)")
    at_once = at_once or min(usable_cores(), _MOST_AT_ONCE)
    pending: deque[tuple[Found, Future[Report]]] = deque()
    pool = ThreadPoolExecutor(at_once, thread_name_prefix="series")
    volumes = 0
    try:
        for each in found:
            volumes += each.volume is not None
            if volumes > _LONG_BATCH and at_once > 1 and _is_portable(scorer):
                from reconiq.scoring.pool import PooledScorer

                scorer = PooledScorer(cast(BundledScorer, scorer), at_once - 1)
            pending.append((each, pool.submit(_guarded, each, scorer, task, reference)))
            while pending and (len(pending) > at_once + 2 or pending[0][1].done()):
                first, future = pending.popleft()
                yield first, future.result()
        for first, future in pending:
            yield first, future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _is_portable(scorer: Scorer) -> bool:
    """Whether a worker process can build the same scorer. A subclass might score in its own way."""
    return type(scorer) is BundledScorer and scorer.device == "cpu"


def _guarded(found: Found, scorer: Scorer, task: Task | None, reference: Volume | None) -> Report:
    try:
        return score_found(found, scorer, task=task, reference=reference)
    except (Unavailable, Misconfigured):
        raise
    except ReconiqError as error:
        return _unscored(found, Status.FAILED, str(error))
    except Exception as error:  # a fault of ours in one series must not cost the rest of the batch
        return _unscored(found, Status.FAILED, fault_reason(error))


def score_found(
    found: Found, scorer: Scorer, *, task: Task | None = None, reference: Volume | None = None
) -> Report:
    """Bad input becomes the series' report. An outage is raised, because it would fail every later series too."""
    try:
        report = found.report or scorer.score(
            decoded_once(cast(Volume, found.volume)), task=task, reference=reference
        )
    except (*BAD_INPUT, Unmeasurable) as error:
        return _unscored(
            found, Status.SKIPPED if isinstance(error, Unmeasurable) else Status.FAILED, str(error)
        )
    return replace(report, source=_source(found))


def _unscored(found: Found, status: Status, reason: str) -> Report:
    volume = cast(Volume, found.volume)
    return Report(
        _source(found), volume.series_uid, volume.modality, len(volume), status, reason, [*volume.warnings]
    )


def _source(found: Found) -> str | None:
    return f"{found.source or ''} [{found.stack}]".lstrip() if found.stack else found.source


def default_scorer(bundles: Sequence[str | os.PathLike[str]] = (), device: str = "cpu") -> LocalScorer:
    """A scorer that runs on this machine. Each folder in `bundles` replaces the built-in model of its name."""
    if not bundles:
        return _built_in(device)
    chosen = {bundle.manifest.name: bundle for bundle in (Bundle.open(Path(folder)) for folder in bundles)}
    if len(chosen) < len(bundles):
        raise InvalidInput("two of the bundles given are for the same model; give one of each")
    for name in chosen:
        family_of(name)  # a bundle that nothing uses would be ignored without a word
    return BundledScorer(chosen, device)


@functools.cache
def _built_in(device: str) -> LocalScorer:
    return BundledScorer({}, device)
