"""The DICOM port. It decides who may connect, and gives each peer a thread so that none holds up another."""

import socket
import ssl
import threading
from contextlib import suppress
from enum import StrEnum, auto
from typing import Self

from prometheus_client import Counter, Gauge

from reconiq import logs
from reconiq.errors import InvalidInput, Misconfigured
from reconiq.pacs.association import serve
from reconiq.pacs.delivery import Sink
from reconiq.pacs.negotiation import Proposal, Rejection
from reconiq.pacs.settings import DicomSettings, Sender
from reconiq.pacs.wire import ABORT, RELEASE_RESPONSE, Broken, Gone, Wire
from reconiq.sockets import listen

log = logs.get_logger(__name__)
OPEN = Gauge("reconiq_dicom_associations", "Associations open now.")
REJECTED = Counter("reconiq_dicom_rejections", "Associations that were turned away.", ["reason"])
ABORTED = Counter("reconiq_dicom_aborts", "Associations that ended without a release.", ["reason"])
REQUEST_SECONDS = 10  # how long a new connection may be silent before it asks for an association
GRACE_SECONDS = 5  # how long open associations get to end when the node stops
MAX_NEWCOMERS = 256  # connections that are open and have not yet asked for an association


class Abort(StrEnum):
    """Why an association ended without a release. docs/reference/conformance.md explains each."""

    TLS_FAILED = auto()
    BAD_REQUEST = auto()
    PROTOCOL_ERROR = auto()
    CUT_OFF = auto()
    UNUSED = auto()
    UNRELEASED = auto()
    INTERNAL_ERROR = auto()


# Every counter starts at 0, because Prometheus sees no increase in the first sample of a series.
_ABORTED = {abort: ABORTED.labels(abort) for abort in Abort}
_REJECTED = {rejection: REJECTED.labels(rejection.name.lower()) for rejection in Rejection}


class Listener:
    """The port is bound when the listener is made, and served inside a `with` block."""

    def __init__(self, settings: DicomSettings, sink: Sink) -> None:
        settings.check()
        self._settings, self._sink = settings, sink
        self._senders = [Sender.parse(entry) for entry in settings.allow] or [Sender(None, None)]
        self._tls = _tls_context(settings)
        self._socket = listen("DICOM", settings.host, settings.port, backlog=512)
        self.port: int = self._socket.getsockname()[1]
        self._changed = threading.Condition()
        self._newcomers: dict[socket.socket, None] = {}  # not yet associated, the oldest first
        self._associated: set[socket.socket] = set()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._accept, name="dicom", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Give open associations a moment to end. An image that is cut off is resent by its sender."""
        self._stopping.set()
        _hang_up(self._socket)
        self._socket.close()
        with self._changed:
            self._changed.wait_for(lambda: not self._associated, GRACE_SECONDS)
            for connection in (*self._newcomers, *self._associated):
                _hang_up(connection)
            self._changed.wait_for(lambda: not self._associated, GRACE_SECONDS)

    def _accept(self) -> None:
        while not self._stopping.is_set():
            try:
                connection, (host, *_) = self._socket.accept()
                if self._tls:
                    connection = self._tls.wrap_socket(
                        connection, server_side=True, do_handshake_on_connect=False
                    )
            except OSError:  # The listener is stopping, or the process has no file descriptor left.
                self._stopping.wait(0.05)
                continue
            with self._changed:
                if len(self._newcomers) >= MAX_NEWCOMERS:  # silent peers must not crowd out a real one
                    oldest = next(iter(self._newcomers))
                    del self._newcomers[oldest]
                    _hang_up(oldest)
                self._newcomers[connection] = None
            threading.Thread(
                target=self._attend, args=(connection, host), name="association", daemon=True
            ).start()

    def _attend(self, connection: socket.socket, host: str) -> None:
        with logs.request(), connection:
            try:
                connection.settimeout(REQUEST_SECONDS)
                if not isinstance(connection, ssl.SSLSocket) or _shakes_hands(connection, host):
                    self._converse(connection, host)
            except OSError as error:  # The peer went away before it had sent anything.
                log.debug("connection failed", peer=host, reason=error.strerror or type(error).__name__)
            except Exception:
                _ABORTED[Abort.INTERNAL_ERROR].inc()
                log.exception("association failed", peer=host)
            finally:
                with self._changed:
                    self._newcomers.pop(connection, None)
                    self._associated.discard(connection)
                    self._changed.notify_all()

    def _converse(self, connection: socket.socket, host: str) -> None:
        wire, farewell, proposal = Wire(connection), ABORT, None
        try:
            if (request := wire.association_request()) is None:
                return
            proposal = Proposal(request)
            if rejection := self._admit(connection, host, proposal):
                _REJECTED[rejection].inc()
                reason = rejection.name.lower()
                log.warning("association rejected", peer=host, sender=proposal.calling_title, reason=reason)
                farewell = rejection.encode()
                return
            with OPEN.track_inprogress():
                wire.be_patient(self._settings.idle_seconds)
                wire.send(proposal.acceptance())
                serve(wire, proposal, self._sink, self._settings.max_object_mib)
            farewell = RELEASE_RESPONSE
        except (Broken, InvalidInput) as error:
            abort = _abort_of(error, wire) if proposal else Abort.BAD_REQUEST
            _record(abort, str(error), host, proposal.calling_title if proposal else None)
        finally:
            wire.close(farewell)

    def _admit(self, connection: socket.socket, host: str, proposal: Proposal) -> Rejection | None:
        if not any(
            each.title in (None, proposal.calling_title) and each.is_at(host) for each in self._senders
        ):
            return Rejection.UNKNOWN_SENDER
        if self._settings.require_called_title and proposal.called_title != self._settings.ae_title:
            return Rejection.WRONG_CALLED_TITLE
        with self._changed:
            if len(self._associated) >= self._settings.max_associations:
                return Rejection.TOO_MANY_ASSOCIATIONS
            self._newcomers.pop(connection, None)
            self._associated.add(connection)
        return None


def _shakes_hands(connection: ssl.SSLSocket, host: str) -> bool:
    """Whether TLS was set up. A peer that sends nothing is a load balancer's probe, and is not recorded."""
    if not socket.socket.recv(connection, 1, socket.MSG_PEEK):
        return False
    try:
        connection.do_handshake()
    except OSError as error:
        _record(Abort.TLS_FAILED, error.strerror or type(error).__name__, host, None)
        return False
    return True


def _abort_of(error: Exception, wire: Wire) -> Abort:
    """Classify the end of an association that had been accepted."""
    if not isinstance(error, Gone):
        return Abort.PROTOCOL_ERROR
    if wire.begun > wire.answered:
        return Abort.CUT_OFF
    return Abort.UNRELEASED if wire.answered else Abort.UNUSED


def _record(abort: Abort, cause: str, host: str, sender: str | None) -> None:
    write = log.info if abort is Abort.UNRELEASED else log.warning
    write("association aborted", peer=host, sender=sender, reason=abort.value, cause=cause)
    _ABORTED[abort].inc()


def _hang_up(connection: socket.socket) -> None:
    """Wake the thread that is blocked on this connection. Any TLS state is left for that thread to end."""
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


def _tls_context(settings: DicomSettings) -> ssl.SSLContext | None:
    if settings.tls_certificate is None:
        return None
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=settings.client_ca)
        context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")
    except OSError as error:
        raise Misconfigured(
            f"the DICOM certificate, key or client_ca is unusable: {error.strerror}"
        ) from error
    context.verify_mode = ssl.CERT_REQUIRED if settings.client_ca else ssl.CERT_NONE
    return context
