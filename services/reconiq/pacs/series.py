"""From the files of one DICOM series to what is stored of it, by the same route however they came."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from reconiq.errors import Unmeasurable
from reconiq.fleet.result import Origin, Result, ScoredSeries, Stack, shortfall
from reconiq.pacs.intake import is_usable_uid
from reconiq.pacs.privacy import Identifiers
from reconiq.presentation.overlay import key_slice, overlay_png
from reconiq.reading import Blob, Found, read, routing
from reconiq.reading.found import BAD_INPUT
from reconiq.report import Report, Status
from reconiq.scoring.scorer import Scorer


def adds_nothing(current: Sequence[Result], images: int) -> bool:
    """Whether scoring this many images of a series cannot improve on its current results."""
    whole = shortfall([result.report for result in current], current[0].images) is None
    return images < current[0].images or (images == current[0].images and whole)


def score_series(
    series_uid: str, files: Sequence[Path | Blob], scorer: Scorer, origin: Origin = Origin.RECEIVED
) -> ScoredSeries:
    """`files` hold one object each, none twice. Bad input gives a failed stack; an outage raises."""
    first = files[0] if isinstance(files[0], Blob) else Blob.at(files[0])
    identifiers, study_uid = Identifiers.read(first), None
    with suppress(*BAD_INPUT):
        study_uid = routing(first).study_uid
    stacks = [identifiers.scrubbed(_stack(found, scorer)) for found in _folded(read(files))]
    study_uid = study_uid if is_usable_uid(study_uid) else None
    return ScoredSeries(series_uid, stacks, len(files), origin, study_uid, identifiers.accession_number)


def _folded(entries: Iterable[Found]) -> list[Found]:
    """One entry for each reason, since a thousand files may be refused for the same one."""
    volumes, refusals = [], {}
    for found in entries:
        if found.report is None:
            volumes.append(found)
        else:
            refusals.setdefault((found.report.status, found.report.reason, found.stack), found)
    return [*volumes, *refusals.values()]


def _stack(found: Found, scorer: Scorer) -> Stack:
    if found.volume is None:
        return Stack(found.report or Report(), label=found.stack)
    volume, thumbnail = found.volume, None
    try:
        report = scorer.score(volume)
    except (*BAD_INPUT, Unmeasurable) as error:
        report = Report(modality=volume.modality, status=Status.FAILED, reason=str(error))
    if report.status is Status.SCORED:
        with suppress(*BAD_INPUT):
            thumbnail = overlay_png(volume, key_slice(volume, report), report.evidence.sites)
    return Stack.of(volume, report, thumbnail, found.stack)
