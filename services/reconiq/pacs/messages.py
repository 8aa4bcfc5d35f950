"""DIMSE commands (PS3.7) and the Part 10 header, as bytes.

These few elements are packed directly, because building data sets for them costs more than
receiving an image does.
"""

import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from reconiq.errors import InvalidInput
from reconiq.pacs.delivery import LONGEST_UID

IMPLEMENTATION_UID = "2.25.194716358405117312467590816230954128713"

# Values of Command Field and Command Data Set Type, and element numbers in group 0000 (PS3.7 table E.1-1).
C_STORE, C_ECHO = 0x0001, 0x0030
_RESPONSE, _NO_DATA_SET = 0x8000, 0x0101
_SOP_CLASS, _FIELD, _MESSAGE_ID, _RESPONDING_TO = 0x0002, 0x0100, 0x0110, 0x0120
_DATA_SET_TYPE, _STATUS, _ERROR_COMMENT, _SOP_INSTANCE = 0x0800, 0x0900, 0x0902, 0x1000
_ELEMENT = struct.Struct("<HHI")  # A command is always in Implicit VR Little Endian.
_LONGEST_COMMENT = 64  # Error Comment is a Long String (PS3.5 table 6.2-1).


class Outcome(IntEnum):
    """The Status of a response (PS3.7 annex C, and PS3.4 table B.2-1 for C-STORE)."""

    SUCCESS = 0x0000
    PROCESSING_FAILURE = 0x0110
    UNRECOGNIZED_OPERATION = 0x0211
    OUT_OF_RESOURCES = 0xA700
    CANNOT_UNDERSTAND = 0xC000
    TOO_LARGE = 0xC001  # It is not an A7xx status, because senders would try again for ever.


@dataclass(frozen=True)
class Command:
    field: int
    message_id: int
    has_data_set: bool
    sop_class_uid: str
    sop_instance_uid: str

    @classmethod
    def decode(cls, encoded: bytes) -> Self:
        values, at = {}, 0
        try:
            while at + _ELEMENT.size <= len(encoded):
                group, element, length = _ELEMENT.unpack_from(encoded, at)
                at += _ELEMENT.size + length
                values[group << 16 | element] = encoded[at - length : at]
            field, message_id, kind = (
                struct.unpack("<H", values[tag])[0] for tag in (_FIELD, _MESSAGE_ID, _DATA_SET_TYPE)
            )
            uids = [read_uid(values.get(tag, b"")) for tag in (_SOP_CLASS, _SOP_INSTANCE)]
        except (KeyError, struct.error) as error:
            raise InvalidInput("a DIMSE command is malformed") from error
        return cls(field, message_id, kind != _NO_DATA_SET, *uids)

    def response(self, outcome: Outcome, comment: str = "") -> bytes:
        values = {
            _SOP_CLASS: _padded(self.sop_class_uid),
            _FIELD: struct.pack("<H", self.field | _RESPONSE),
            _RESPONDING_TO: struct.pack("<H", self.message_id),
            _DATA_SET_TYPE: struct.pack("<H", _NO_DATA_SET),
            _STATUS: struct.pack("<H", outcome),
            _ERROR_COMMENT: _padded(comment.encode("ascii", "replace").decode()[:_LONGEST_COMMENT], b" "),
            _SOP_INSTANCE: _padded(self.sop_instance_uid),
        }
        body = b"".join(_ELEMENT.pack(0, tag, len(value)) + value for tag, value in values.items() if value)
        return struct.pack("<HHII", 0, 0, 4, len(body)) + body

    def file_header(self, transfer_syntax: str) -> bytes:
        """The preamble and file meta information that make the data set a file (PS3.10 section 7.1)."""
        uids = {
            0x02: self.sop_class_uid,  # Media Storage SOP Class UID
            0x03: self.sop_instance_uid,  # Media Storage SOP Instance UID
            0x10: transfer_syntax,  # Transfer Syntax UID
            0x12: IMPLEMENTATION_UID,  # Implementation Class UID
        }
        body = struct.pack("<HH2s2xI2s", 2, 1, b"OB", 2, b"\0\1")  # File Meta Information Version
        for element, text in uids.items():
            value = _padded(text)
            body += struct.pack("<HH2sH", 2, element, b"UI", len(value)) + value
        return struct.pack("<128x4sHH2sHI", b"DICM", 2, 0, b"UL", 4, len(body)) + body


def read_uid(value: bytes) -> str:
    """A UID as a peer sent it, without its padding and cut off at `LONGEST_UID` characters."""
    return value[:LONGEST_UID].decode("latin-1").strip("\0 ")


def _padded(text: str, padding: bytes = b"\0") -> bytes:
    return text.encode("latin-1") + padding * (len(text) % 2)
