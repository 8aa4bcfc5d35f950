"""Find the wanted attributes and the pixel data in a DICOM file (PS3.5 section 7, PS3.10 section 7).

pydicom builds an object for every element, which alone takes longer than scoring a slice may. This
parser steps over all but the elements in `dictionary.py`. The tests hold it to pydicom's answers, and
benchmarks/header_parser.py times the two.
"""

import struct
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

from reconiq.errors import InvalidInput, LimitExceeded
from reconiq.reading.blob import Blob
from reconiq.reading.dicom.parser import Excerpt, Parsed, Parser, Picker, Search
from reconiq.reading.limits import MIB, Limits
from reconiq.reading.packed import RAW_DEFLATE, inflated

_DEFLATED = "1.2.840.10008.1.2.1.99"
# Long headers are parsed one at a time, however many senders there are. Parsing holds the interpreter lock,
# so they would be no quicker together.
_SHORT_BYTES, _LONG_HEADER = MIB, threading.RLock()


@dataclass
class Header(Parsed):
    """A parsed file. For a deflated one, `blob` is the inflated data set, in which `pixels` is an offset."""

    blob: Blob = field(kw_only=True)


def is_dicom(head: bytes) -> bool:
    """Whether these are the first bytes of a DICOM file, or of a bare data set that opens with group 2 or 8."""
    if head[128:132] == b"DICM":
        return True
    return (head[:2] in (b"\2\0", b"\x08\0", b"\0\x08")) and b"1.2.840.10008." in head[:1024]


def read_header(blob: Blob, head: bytes, limits: Limits) -> Header:
    """`head` is the start of the file; more is read only if the header runs past it."""
    return _parsed(blob, head, limits, Parser)


def named_in(
    blob: Blob, head: bytes, limits: Limits, wanted: frozenset[int], *, reading: bool = False
) -> tuple[Header, frozenset[tuple[int, bytes]]]:
    """Search a file, at every depth, for people's names and the tags in `wanted`.

    Returns its header, and the tag and stored value of everything that was found. With `reading`, that header
    is the one that `read_header` gives, and whatever stops that stops this too. Otherwise it holds only the
    wanted attributes of the top level.
    """
    found: set[tuple[int, bytes]] = set()
    header = _parsed(blob, head, limits, partial(Search, wanted=wanted, found=found, reading=reading))
    return header, frozenset(found)


def excerpt_of(blob: Blob, head: bytes, limits: Limits, wanted: frozenset[int]) -> Excerpt:
    """The top-level elements in `wanted`, which are few enough for pydicom however large the header is."""
    excerpt = Excerpt()
    _parsed(blob, head, limits, partial(Picker, wanted=wanted, excerpt=excerpt))
    return excerpt


def _parsed(
    blob: Blob, head: bytes, limits: Limits, parser: Callable[[Parsed, bytes, Limits], Parser]
) -> Header:
    header = Header(blob=blob)
    try:
        start = Parser(header, head, limits).file_meta(132 if head[128:132] == b"DICM" else 0)
    except struct.error as error:
        raise InvalidInput("the DICOM header is damaged or cut short") from error
    if header.tags.code("TransferSyntaxUID") == _DEFLATED:
        header.blob = inflated(blob, start, limits.expanded_bytes(blob.size), RAW_DEFLATE)
        head, start = header.blob.read(0, len(head)), 0
    with ExitStack() as turn:
        while True:
            try:
                (reader := parser(header, head, limits)).data_set(start)
                if header.pixels or reader.has_enough:
                    return header
                whole = True
            except struct.error:
                whole = False
            if len(head) >= limits.header_bytes:
                raise LimitExceeded(f"the DICOM header is over the limit of {limits.header_bytes // MIB} MiB")
            if len(head) <= _SHORT_BYTES < min(8 * len(head), header.blob.size):
                turn.enter_context(_LONG_HEADER)
            longer = header.blob.read(0, min(8 * len(head), header.blob.size, limits.header_bytes))
            if len(longer) <= len(head):
                if whole:
                    return header
                raise InvalidInput("the DICOM header is damaged or cut short")
            head = longer
