"""The failed result of a series that is put in quarantine, which says what exam it belongs to."""

from contextlib import suppress
from dataclasses import replace

from reconiq.errors import Unavailable
from reconiq.fleet.exams import ExamSeries
from reconiq.fleet.result import ScoredSeries, Stack
from reconiq.pacs.privacy import Identifiers
from reconiq.pacs.spool import Spool
from reconiq.reading import Blob, Limits
from reconiq.reading.dicom.acquisition import acquisition_of
from reconiq.reading.dicom.header import read_header
from reconiq.reading.dicom.routing import modality_of
from reconiq.reading.found import BAD_INPUT
from reconiq.reading.walk import HEAD_BYTES
from reconiq.report import Report, Status


def abandoned(its: ExamSeries, reason: str, spool: Spool | None) -> ScoredSeries:
    """A result that counts no images, so that the store never lets it replace one that was made from some.

    With a `spool`, the headers give it a scanner, protocol, date and accession number, if they can be read.
    """
    report = Report(status=Status.FAILED, reason=reason)
    bare = ScoredSeries(its.series_uid, [Stack(report)], 0, study_uid=its.study_uid)
    if spool is not None:
        with suppress(Unavailable, OSError, *BAD_INPUT), spool.checkout(its.key) as paths:
            if blobs := [Blob.at(path) for path in paths]:
                tags = read_header(blobs[0], blobs[0].read(0, HEAD_BYTES), Limits()).tags
                identifiers = Identifiers.read(blobs)
                stack = Stack(replace(report, modality=modality_of(tags)), acquisition_of(tags))
                return replace(
                    bare,
                    stacks=[identifiers.scrubbed(stack)],
                    accession_number=identifiers.accession_number,
                    marks=identifiers.marks,
                )
    return bare
