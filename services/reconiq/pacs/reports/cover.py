"""A report's cover: all that it needs from its images, which is whose they are and their UIDs."""

import base64
import hashlib
import io
import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

from pydicom import Dataset
from pydicom.filebase import DicomBytesIO
from pydicom.filereader import read_dataset
from pydicom.filewriter import write_dataset
from pydicom.tag import Tag

from reconiq.pacs.reports.identity import COPIED
from reconiq.reading import Blob, Found
from reconiq.reading.dicom.header import excerpt_of
from reconiq.reading.limits import DEFAULT_LIMITS
from reconiq.reading.walk import HEAD_BYTES

_TAGS = frozenset(
    int(Tag(name)) for name in (*COPIED, "SOPClassUID", "SeriesNumber", "TimezoneOffsetFromUTC")
)


@dataclass(frozen=True, repr=False)
class Cover:
    """It names the patient, so it may be kept only in the spool. The database holds its `name`."""

    tags: bytes  # a data set in Explicit VR Little Endian
    instance_uids: list[str]  # in slice order

    def header(self) -> Dataset:
        return read_dataset(io.BytesIO(self.tags), is_implicit_VR=False, is_little_endian=True)

    def encoded(self) -> bytes:
        return json.dumps(
            {"tags": base64.b64encode(self.tags).decode(), "images": self.instance_uids}
        ).encode()

    @classmethod
    def decoded(cls, content: bytes) -> Self:
        fields = json.loads(content)
        return cls(base64.b64decode(fields["tags"]), fields["images"])

    @cached_property
    def name(self) -> str:
        """A digest of the whole cover. No one tag can be guessed from it without all the others and every UID."""
        return hashlib.sha256(self.encoded()).hexdigest()[:32]


def covers_of(stacks: Sequence[Found]) -> list[Cover | None]:
    """A cover for each stack, or None where it has no volume or its images name no study."""
    tags_of = lru_cache(maxsize=None)(_tags)  # One file may hold many stacks.
    covers: list[Cover | None] = []
    for stack in stacks:
        uids = [uid for uid in dict.fromkeys(stack.instance_uids) if uid]
        tags = tags_of(stack.first_file) if stack.first_file and uids else None
        covers.append(Cover(tags, uids) if tags else None)
    return covers


def _tags(file: Blob) -> bytes | None:
    """pydicom is given only the wanted elements. It would take 30 times the size of any sequence on the way to them."""
    stream, header = DicomBytesIO(), Dataset()
    stream.is_implicit_VR, stream.is_little_endian = False, True
    try:
        excerpt = excerpt_of(file, file.read(0, HEAD_BYTES), DEFAULT_LIMITS, _TAGS)
        is_implicit, is_little_endian = not excerpt.encoding.explicit, not excerpt.encoding.big_endian
        with warnings.catch_warnings(action="ignore"):  # The warnings quote values.
            for element in read_dataset(io.BytesIO(excerpt.content), is_implicit, is_little_endian):
                header.add(element)
            write_dataset(stream, header)
    except Exception:  # pydicom's errors share no base class, and a bad tag must not cost the result.
        return None
    return stream.getvalue() if header.get("StudyInstanceUID") and header.get("SOPClassUID") else None
