"""Scoring the files of one DICOM series for the result store. Received and backfilled series both pass here."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2

from reconiq.fleet.lending.standing import Member, Standing, Whose
from reconiq.fleet.result import Origin, Result, ScoredSeries, Stack, shortfall
from reconiq.pacs.borrowing import BorrowingScorer
from reconiq.pacs.privacy import Identifiers
from reconiq.pacs.revisits import Holdings
from reconiq.presentation.overlay import key_slice, overlay
from reconiq.reading import Blob, Found, Limits, read
from reconiq.reading.dicom.acquisition import acquisition_of
from reconiq.reading.dicom.header import read_header
from reconiq.reading.dicom.routing import modality_of
from reconiq.reading.dicom.tags import Tags
from reconiq.reading.found import BAD_INPUT
from reconiq.reading.walk import HEAD_BYTES
from reconiq.report import Report, Status
from reconiq.scoring.api import score_found
from reconiq.scoring.scorer import Scorer
from reconiq.volume import Volume

_THUMBNAIL_QUALITY = 75  # on JPEG's scale of 1 to 100


def adds_nothing(current: Sequence[Result], images: int) -> bool:
    """Whether scoring this many images of a series cannot improve on its current results."""
    whole = shortfall([result.report for result in current], current[0].images) is None
    return images < current[0].images or (images == current[0].images and whole)


def score_series(
    series_uid: str,
    files: Sequence[Path | Blob],
    scorer: Scorer,
    holdings: Holdings,
    origin: Origin = Origin.RECEIVED,
) -> ScoredSeries:
    """Score each stack of a series, with what `holdings` can lend it. Each file must hold a different DICOM object.

    Bad input gives a stack with a failed report, whereas an outage raises `Unavailable`.
    """
    blobs = _blobs(files)
    first, tags = blobs[0], Tags()
    identifiers = Identifiers.read(blobs)
    with suppress(*BAD_INPUT):
        tags = read_header(first, first.read(0, HEAD_BYTES), Limits()).tags
    study_uid = tags.uid("StudyInstanceUID")

    def stack_of(found: Found) -> Stack:
        standing = None
        if found.volume:
            # Standings are stored, and compared with stored ones, so they are made from the scrubbed headers.
            bare = identifiers.scrubbed(Stack.of(found.volume, Report(), label=found.stack))
            standing = Standing.of(found.volume, bare.acquisition, tags.uid("FrameOfReferenceUID"))
        if standing is None:
            return _stack(found, scorer, tags)
        whose = Whose(series_uid, bare.label, len(files))
        borrower = BorrowingScorer(
            scorer, holdings.lender(study_uid), partial(_opened, holdings), standing, whose
        )
        stack = _stack(found, borrower, tags)
        return replace(stack, standing=borrower.standing if stack.report.status is Status.SCORED else None)

    stacks = [identifiers.scrubbed(stack_of(found)) for found in _folded(read(blobs))]
    return ScoredSeries(
        series_uid, stacks, len(files), origin, study_uid, identifiers.accession_number, identifiers.marks
    )


@contextmanager
def _opened(holdings: Holdings, member: Member) -> Iterator[Volume | None]:
    """A stored stack's volume, read again from its series' images, or None if they are gone."""
    with holdings.images(member) as files:
        stacks = _folded(read(_blobs(files))) if files else []
        yield stacks[member.stack].volume if member.stack < len(stacks) else None


def _blobs(files: Sequence[Path | Blob]) -> list[Blob]:
    return [file if isinstance(file, Blob) else Blob.at(file) for file in files]


def _folded(entries: Iterable[Found]) -> list[Found]:
    """Keep every volume but only one refusal for each reason, since a thousand files may share a reason."""
    volumes = []
    refusals: dict[object, Found] = {}
    for found in entries:
        if found.report is None:
            volumes.append(found)
        else:
            refusals.setdefault((found.report.status, found.report.reason, found.stack), found)
    return [*volumes, *refusals.values()]


def _stack(found: Found, scorer: Scorer, tags: Tags) -> Stack:
    report = score_found(found, scorer)
    if found.volume is None:  # A refused stack is still listed under its scanner and its date.
        report = replace(report, modality=report.modality or modality_of(tags))
        return Stack(report, acquisition_of(tags), label=found.stack)
    thumbnail = _thumbnail(found.volume, report) if report.status is Status.SCORED else None
    return Stack.of(found.volume, report, thumbnail, found.stack)


def _thumbnail(volume: Volume, report: Report) -> bytes | None:
    """The key slice as a JPEG, because a lossless picture of noise is many times the size of the result."""
    picture = overlay(volume, key_slice(report), report.evidence.sites)
    quality = [
        cv2.IMWRITE_JPEG_QUALITY,
        _THUMBNAIL_QUALITY,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
    ]
    return None if picture is None else cv2.imencode(".jpg", picture[..., ::-1], quality)[1].tobytes()
