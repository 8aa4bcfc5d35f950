"""The DICOM upper layer's framing (PS3.8 section 9.3) on a blocking socket.

Fragments are passed on as they arrive, whereas pynetdicom's own upper layer polls its socket and hands over
only whole objects. `benchmarks/cstore.py` compares the two.
"""

import io
import math
import socket
import ssl
import struct
from collections.abc import Iterator
from contextlib import suppress

_ASSOCIATE_RQ, ASSOCIATE_AC, ASSOCIATE_RJ, _P_DATA, _RELEASE_RQ, _ABORT = 1, 2, 3, 4, 5, 7  # PDU types
_TLS_HANDSHAKE = 22  # the first byte that a TLS client sends (RFC 8446 section 5.1)
# The headers of a PDU (type, length) and of a fragment, or PDV (length, context id, control bits).
_PDU, _PDV = struct.Struct(">BxI"), struct.Struct(">IBB")
_COMMAND, _LAST = 1, 2  # the control bits of a fragment (PS3.8 annex E.2)
_CHUNK_BYTES = 256 * 1024
_MAX_REQUEST_BYTES = 512 * 1024  # 128 contexts that each offer every transfer syntax take a third of this
_MAX_COMMAND_BYTES = 64 * 1024
# Two whole PDUs: an A-RELEASE-RP, and an A-ABORT from the service provider that gives no reason.
RELEASE_RESPONSE, ABORT = bytes.fromhex("06000000000400000000"), bytes.fromhex("07000000000400000200")


class Broken(Exception):
    """The peer went away, fell silent or broke the protocol.

    It is not an OSError, because the spool would take that for a fault of our own disk.
    """


class Gone(Broken):
    """The peer aborted, went away or fell silent, but sent nothing wrong."""


def pdu(kind: int, value: bytes) -> bytes:
    return _PDU.pack(kind, len(value)) + value


class _Received(io.RawIOBase):
    """A socket's bytes. Unlike `socket.makefile`, it takes the kernel's timeout for an error."""

    def __init__(self, connection: socket.socket) -> None:
        self.readinto = connection.recv_into  # type: ignore[method-assign]

    def readable(self) -> bool:
        return True


class Wire:
    """One connection. `begun` counts the requests that have started to arrive, and `answered` our responses."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = connection
        self._stream = io.BufferedReader(_Received(connection), _CHUNK_BYTES)
        self._left = 0  # unread bytes of the current P-DATA
        self.begun = self.answered = 0

    def be_patient(self, idle_seconds: float) -> None:
        """Wait this long for the peer from now on.

        Python polls before each call on a socket that has a timeout, and each poll hands the interpreter lock to
        another sender's thread. So the kernel keeps the time instead, except under TLS, which would ignore it.
        """
        if isinstance(self._socket, ssl.SSLSocket):
            self._socket.settimeout(idle_seconds)
            return
        self._socket.settimeout(None)
        timeval = struct.pack("ll", *divmod(math.ceil(idle_seconds * 1e6), 10**6))
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            self._socket.setsockopt(socket.SOL_SOCKET, option, timeval)

    def association_request(self) -> bytes | None:
        """The request without its PDU header, or None if the peer sent nothing, as a load balancer's probe does."""
        try:
            if not self._stream.peek(1):
                return None
        except OSError:
            return None
        kind, length = _PDU.unpack(self._read(_PDU.size))
        if kind == _TLS_HANDSHAKE:
            raise Broken("it speaks TLS, but dicom.tls_certificate is not set")
        if kind != _ASSOCIATE_RQ or length > _MAX_REQUEST_BYTES:
            raise Broken("it did not start with an association request")
        return self._read(length)

    def command(self) -> tuple[int, bytes] | None:
        """The next command and its presentation context's id, or None if the peer asks for release."""
        if not self._left and not self._next_pdu():
            return None
        self.begun += 1
        context, encoded = 0, bytearray()
        for context, piece in self._fragments(_COMMAND):  # noqa: B007
            encoded += piece
            if len(encoded) > _MAX_COMMAND_BYTES:
                raise Broken("a command is too long")
        return context, bytes(encoded)

    def data_set(self) -> Iterator[bytes]:
        """The data set that follows a command. It must be read to its end."""
        return (piece for _, piece in self._fragments(0))

    def respond(self, context: int, command: bytes, max_pdu_bytes: int) -> None:
        room = max(2, max_pdu_bytes - _PDV.size)
        for start in range(0, len(command), room):
            piece = command[start : start + room]
            control = _COMMAND | (_LAST if start + room >= len(command) else 0)
            self.send(pdu(_P_DATA, _PDV.pack(len(piece) + 2, context, control) + piece))
        self.answered += 1

    def send(self, encoded: bytes) -> None:
        try:
            self._socket.sendall(encoded)
            # Many senders leave Nagle's algorithm on, and would wait 40 ms an image for a delayed ACK.
            if hasattr(socket, "TCP_QUICKACK"):
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        except OSError as error:
            raise Gone("the connection was lost") from error

    def close(self, farewell: bytes) -> None:
        """Send a last PDU and wait for the peer to close, since closing with bytes unread would lose that PDU."""
        with suppress(OSError):
            self._socket.settimeout(1)
            self._socket.sendall(farewell)
            self._socket.recv(_CHUNK_BYTES)
        self._stream.close()

    def _fragments(self, expected: int) -> Iterator[tuple[int, bytes]]:
        control = 0
        while not control & _LAST:
            if not self._left and not self._next_pdu():
                raise Broken("it asked for release in the middle of a message")
            length, context, control = _PDV.unpack(self._read(_PDV.size))
            self._left -= length + 4
            if length < 2 or self._left < 0 or control & _COMMAND != expected:
                raise Broken("a P-DATA fragment is malformed or out of turn")
            for remaining in range(length - 2, 0, -_CHUNK_BYTES):
                yield context, self._read(min(remaining, _CHUNK_BYTES))

    def _next_pdu(self) -> bool:
        kind, self._left = _PDU.unpack(self._read(_PDU.size))
        if kind == _RELEASE_RQ:
            self._read(4)
        elif kind == _ABORT:
            raise Gone("the peer aborted")
        elif kind != _P_DATA:
            raise Broken("it sent an unexpected PDU")
        return kind == _P_DATA

    def _read(self, size: int) -> bytes:
        try:
            data = self._stream.read(size)
        except OSError as error:
            is_silent = isinstance(error, TimeoutError | BlockingIOError)
            raise Gone("the peer fell silent" if is_silent else "the connection was lost") from error
        if len(data) < size:
            raise Gone("the peer closed the connection")
        return data
