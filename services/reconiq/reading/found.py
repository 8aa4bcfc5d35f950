"""What the reader makes of each thing that it meets."""

import hashlib
from dataclasses import dataclass, field
from typing import Self

from reconiq.errors import InvalidInput, LimitExceeded, ReconiqError
from reconiq.reading.blob import Blob
from reconiq.report import Report, Status
from reconiq.volume import Volume

# The errors that spoil only one file. An outage of the store behind a `Blob` reaches the caller instead.
BAD_INPUT = (InvalidInput, LimitExceeded)


class NotAnImage(InvalidInput):
    """The file is sound, but it is not a CT or MR image that can be scored."""


def patient_digest(patient_id: bytes) -> str:
    return hashlib.sha256(patient_id).hexdigest()[:16]


@dataclass(frozen=True)
class Found:
    """A volume, or else the report of why there is none.

    stack: tells apart the stacks of one series or 4D file; it is empty where there is only one.
    instance_uids: the SOP Instance UID behind each slice of a DICOM volume.
    patient: a digest of the patient's ID, for splitting data by patient. Like the ID, it is never stored.
    first_file: the DICOM file that holds the volume's first slice.
    passed_over: how many slices the other volumes of its time series have.
    event_uids: the irradiation events that its images name.
    """

    source: str | None = field(repr=False)
    volume: Volume | None = None
    report: Report | None = None
    stack: str = ""
    instance_uids: tuple[str, ...] = field(default=(), repr=False)
    study_uid: str | None = field(default=None, repr=False)
    patient: str | None = field(default=None, repr=False)
    first_file: Blob | None = field(default=None, repr=False)
    passed_over: int = 0
    event_uids: frozenset[str] = field(default=frozenset(), repr=False)

    @classmethod
    def refused(
        cls,
        source: str | None,
        error: ReconiqError,
        *,
        series_uid: str | None = None,
        modality: str | None = None,
        slices: int = 0,
    ) -> Self:
        status = Status.SKIPPED if isinstance(error, NotAnImage) else Status.FAILED
        return cls(
            source or None, report=Report(source or None, series_uid, modality, slices, status, str(error))
        )
