"""Answering an association request (PS3.8 section 9.3).

The request is read here because pynetdicom's decoder refuses what devices in the field send: items of unknown
types, which section 9.3.1 says to skip, and names that are padded, blank or too long.
"""

import struct
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum

from pydicom import config, uid

from reconiq.pacs.handlers.registry import is_accepted
from reconiq.pacs.messages import IMPLEMENTATION_UID, read_uid
from reconiq.pacs.wire import ASSOCIATE_AC, ASSOCIATE_RJ, Broken, pdu

MAX_PDU_BYTES = 256 * 1024  # the largest PDU that we tell peers to send
_VERIFICATION = "1.2.840.10008.1.1"
_DICOM_CONTEXT = b"1.2.840.10008.3.1.1.1"  # the only application context that DICOM defines (PS3.7 annex A)
_ACCEPTED, _UNSUPPORTED = 0, 3  # the results for a presentation context, from PS3.8 table 9-18
_PROTOCOL_VERSION = 1

# A request or acceptance starts with the protocol version, the called title and the calling title (table 9-11).
_FIXED_FIELDS = struct.Struct(">H2x16s16s32x")
_ITEM = struct.Struct(">BxH")  # the type and length of an item or sub-item
_CONTEXT = struct.Struct(">BxBx")  # a presentation context's id and result, which its sub-items follow
# The types of items and sub-items (PS3.8 tables 9-12 to 9-20 and D.1-1, and PS3.7 table D.3-1).
_APPLICATION_CONTEXT, _PROPOSED_CONTEXT, _ANSWERED_CONTEXT = 0x10, 0x20, 0x21
_ABSTRACT_SYNTAX, _TRANSFER_SYNTAX = 0x30, 0x40
_USER_INFORMATION, _MAXIMUM_LENGTH, _IMPLEMENTATION_CLASS = 0x50, 0x51, 0x52

# Transfer syntaxes in our order of preference: lossless; lossless but slow or retired; possibly lossy.
# Within a tier the sender's own order decides, since its first choice is usually how it holds the image.
_TIERS = (
    {
        uid.ExplicitVRLittleEndian,
        uid.ImplicitVRLittleEndian,
        uid.JPEGLossless,
        uid.JPEGLosslessSV1,
        uid.JPEGLSLossless,
        uid.JPEG2000Lossless,
        uid.HTJ2KLossless,
        uid.HTJ2KLosslessRPCL,
        uid.RLELossless,
    },
    {uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian},
    {uid.JPEG2000, uid.HTJ2K, uid.JPEGLSNearLossless, uid.JPEGExtended12Bit, uid.JPEGBaseline8Bit},
)


class Rejection(Enum):
    """Result, source and reason, as in PS3.8 table 9-21."""

    UNKNOWN_SENDER = 1, 1, 3
    WRONG_CALLED_TITLE = 1, 1, 7
    TOO_MANY_ASSOCIATIONS = 2, 3, 2

    def encode(self) -> bytes:
        return pdu(ASSOCIATE_RJ, bytes([0, *self.value]))


class Proposal:
    """An A-ASSOCIATE-RQ, from the bytes after its PDU header. A malformed one raises `Broken`.

    `syntaxes` maps each acceptable context's id to its chosen transfer syntax.
    """

    def __init__(self, encoded: bytes) -> None:
        self.syntaxes: dict[int, str] = {}
        try:
            _, *self._raw_titles = _FIXED_FIELDS.unpack_from(encoded)
            items = _items(encoded[_FIXED_FIELDS.size :])
            self._answers = [self._answer(context) for context in items[_PROPOSED_CONTEXT]]
            lengths = _items(b"".join(items[_USER_INFORMATION]))[_MAXIMUM_LENGTH]
        except struct.error as error:
            raise Broken("the association request is malformed") from error
        if not self._answers:
            raise Broken("the association request proposes no presentation context")
        self.called_title, self.calling_title = map(_title, self._raw_titles)
        self.max_pdu_bytes = int.from_bytes(lengths[0] if lengths else b"") or MAX_PDU_BYTES

    def acceptance(self) -> bytes:
        about_us = _item(_MAXIMUM_LENGTH, MAX_PDU_BYTES.to_bytes(4))
        about_us += _item(_IMPLEMENTATION_CLASS, IMPLEMENTATION_UID.encode())
        items = [
            _item(_APPLICATION_CONTEXT, _DICOM_CONTEXT),
            *self._answers,
            _item(_USER_INFORMATION, about_us),
        ]
        return pdu(ASSOCIATE_AC, _FIXED_FIELDS.pack(_PROTOCOL_VERSION, *self._raw_titles) + b"".join(items))

    def _answer(self, context: bytes) -> bytes:
        """Decide on one proposed presentation context, and return the item that says so."""
        context_id, _ = _CONTEXT.unpack_from(context)
        items = _items(context[_CONTEXT.size :])
        sop_classes, offered = _uids(items[_ABSTRACT_SYNTAX]), _uids(items[_TRANSFER_SYNTAX])
        syntax, result = choose_syntax(offered or [uid.ImplicitVRLittleEndian]), _UNSUPPORTED
        if sop_classes and offered and (sop_classes[0] == _VERIFICATION or is_accepted(sop_classes[0])):
            self.syntaxes[context_id], result = str(syntax), _ACCEPTED
        chosen = _item(_TRANSFER_SYNTAX, syntax.encode("latin-1"))
        return _item(_ANSWERED_CONTEXT, _CONTEXT.pack(context_id, result) + chosen)


def choose_syntax(proposed: Sequence[uid.UID]) -> uid.UID:
    """The best syntax on offer. Even an unknown one is taken, since a refusal would jam the sender's queue."""
    return next((syntax for tier in _TIERS for syntax in proposed if syntax in tier), proposed[0])


def _items(encoded: bytes) -> defaultdict[int, list[bytes]]:
    """The values of a run of items, by type. Zeros after the last item are padding."""
    items = defaultdict[int, list[bytes]](list)
    start, end = 0, len(encoded.rstrip(b"\0"))
    while start < end:
        kind, length = _ITEM.unpack_from(encoded, start)
        items[kind] += struct.unpack_from(f"{length}s", encoded, start + _ITEM.size)
        start += _ITEM.size + length
    return items


def _item(kind: int, value: bytes) -> bytes:
    return _ITEM.pack(kind, len(value)) + value


def _uids(values: list[bytes]) -> list[uid.UID]:
    return [uid.UID(text, validation_mode=config.IGNORE) for text in map(read_uid, values) if text]


def _title(field: bytes) -> str:
    """An AE title. Old devices end it with a zero byte, and may leave anything in the rest of the field."""
    return field.lstrip(b"\0 ").partition(b"\0")[0].decode("latin-1").rstrip(" ")
