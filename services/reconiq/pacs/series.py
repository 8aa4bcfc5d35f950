"""Scoring the files of one DICOM series for the result store. Received and backfilled series both pass here."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from reconiq.acquisition.altered import is_altered
from reconiq.fleet.lending.standing import Member, Standing, Whose
from reconiq.fleet.result import Origin, Result, Stack
from reconiq.pacs.borrowing import BorrowingScorer
from reconiq.pacs.copies import digest_of
from reconiq.pacs.people import Census
from reconiq.pacs.privacy import Identifiers
from reconiq.pacs.reports.cover import Cover, covers_of
from reconiq.pacs.revisits import CoveredSeries, Holdings
from reconiq.pacs.tasks import DEFAULT_TASKS, Tasks
from reconiq.presentation import kept_pictures
from reconiq.reading import Blob, Found, read
from reconiq.reading.decoded import decoded_once
from reconiq.reading.dicom.acquisition import acquisition_of
from reconiq.reading.dicom.routing import modality_of
from reconiq.reading.dicom.tags import Tags
from reconiq.reading.found import NotAnImage
from reconiq.reading.reader import read_files
from reconiq.report import Report, Status, Task
from reconiq.scoring.api import score_found
from reconiq.scoring.scorer import Scorer
from reconiq.volume import Volume

MOST_STACKS = 64
"""A series' results are stored in one transaction, which senders wait for. Multi-echo MR has up to about 32."""


def adds_nothing(current: Sequence[Result], digest: str) -> bool:
    """Whether a series' current results were made from these very images, and none failed."""
    return current[0].digest == digest and all(each.report.status is not Status.FAILED for each in current)


def score_series(
    series_uid: str,
    files: Sequence[Path | Blob],
    scorer: Scorer,
    holdings: Holdings,
    origin: Origin = Origin.RECEIVED,
    digest: str | None = None,
    tasks: Tasks = DEFAULT_TASKS,
) -> CoveredSeries:
    """Score each stack of a series, with what `holdings` can lend it. Each file must hold a different DICOM object.

    Bad input gives a stack with a failed report, whereas an outage raises `Unavailable`.
    `digest` is that of the files, if the caller has it already.
    """
    blobs = _blobs(files)
    entries = _folded(read_files(blobs, (census := Census()).read_header))
    identifiers, tags = Identifiers.of(census.people_in(blobs)), census.first_tags
    study_uid = tags.uid("StudyInstanceUID")
    if is_altered(tags):  # Its headers are dropped too, so that it is listed under no scanner.
        refusal = NotAnImage("test images from `reconiq probe`, which may hold artificial lesions")
        entries = [Found.refused(None, refusal, series_uid=series_uid, modality=modality_of(tags))]
        tags = Tags()

    def stack_of(found: Found) -> Stack:
        standing = task = None
        if found.volume:
            task = tasks.of(found.volume.acquisition)
            # Standings are stored, and compared with stored ones, so they are made from the scrubbed headers.
            bare = identifiers.scrubbed(Stack.of(found.volume, Report(), label=found.stack))
            standing = Standing.of(found.volume, bare.acquisition, tags.uid("FrameOfReferenceUID"), task)
        if standing is None:
            return _stack(found, scorer, task, tags)
        whose = Whose(series_uid, bare.label, len(files))
        borrower = BorrowingScorer(
            scorer, holdings.lender(study_uid), partial(_opened, holdings), standing, whose
        )
        stack = _stack(found, borrower, task, tags)
        return replace(stack, standing=borrower.standing if stack.report.status is Status.SCORED else None)

    covers, is_mixed = covers_of(entries), len({found.patient for found in entries if found.volume}) > 1
    stacks = [
        _covered(identifiers.scrubbed(stack_of(_decoded_once(found))), cover, is_mixed)
        for found, cover in zip(entries, covers, strict=True)
    ]
    return CoveredSeries(
        series_uid,
        stacks,
        len(files),
        origin,
        study_uid,
        identifiers.accession_number,
        identifiers.marks,
        digest or digest_of(blobs),
        sum(found.passed_over for found in entries),
        {cover.name: cover for cover in covers if cover},
    )


def _decoded_once(found: Found) -> Found:
    return replace(found, volume=found.volume and decoded_once(found.volume))


def _covered(stack: Stack, cover: Cover | None, is_mixed: bool) -> Stack:
    """In a series that `is_mixed`, with several patients, each stack has its own accession number."""
    accession_number = str((cover and cover.header().get("AccessionNumber")) or "") if is_mixed else None
    return replace(stack, cover=cover.name if cover else None, accession_number=accession_number)


@contextmanager
def _opened(holdings: Holdings, member: Member) -> Iterator[Volume | None]:
    """A stored stack's volume, read again from its series' images, or None if they are gone."""
    with holdings.images(member) as files:
        stacks = _folded(read(_blobs(files))) if files else []
        yield stacks[member.stack].volume if member.stack < len(stacks) else None


def _blobs(files: Sequence[Path | Blob]) -> list[Blob]:
    return [file if isinstance(file, Blob) else Blob.at(file) for file in files]


def _folded(entries: Iterable[Found]) -> list[Found]:
    """Keep only one refusal for each reason, which a thousand files may share, and no more than `MOST_STACKS`."""
    volumes = []
    refusals: dict[object, Found] = {}
    for found in entries:
        if found.report is None:
            volumes.append(found)
        else:
            refusals.setdefault((found.report.status, found.report.reason, found.stack), found)
    stacks = [*volumes, *refusals.values()]
    if len(stacks) <= MOST_STACKS:
        return stacks
    reason = f"the series has {len(stacks)} stacks, and the node scores only the first {MOST_STACKS}"
    return [*stacks[:MOST_STACKS], Found.refused(None, NotAnImage(reason))]


def _stack(found: Found, scorer: Scorer, task: Task | None, tags: Tags) -> Stack:
    report = score_found(found, scorer, task=task)
    if found.volume is None:  # A refused stack is still listed under its scanner and its date.
        report = replace(report, modality=report.modality or modality_of(tags))
        return Stack(report, acquisition_of(tags), label=found.stack)
    thumbnail = kept_pictures.draw(found.volume, report) if report.status is Status.SCORED else None
    return replace(Stack.of(found.volume, report, thumbnail, found.stack), event_uids=found.event_uids)
