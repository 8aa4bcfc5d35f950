"""Calls spread over the replicas of one service, and tried again while none takes them."""

import functools
import itertools
import json
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import grpc
import tenacity

from reconiq import logs
from reconiq.errors import Misconfigured, Unavailable
from reconiq.rpc.access import read_secret
from reconiq.rpc.status import RETRY_AFTER_HEADER, Busy, error_of
from reconiq.rpc.tokens import read_tokens

T = TypeVar("T")
Header = tuple[str, str]
Service = Callable[[Callable[..., Any]], Any]
# An address that has never answered is tried for only this long, being more likely mistyped than restarting.
FIRST_CONTACT_S = 3.0
_OPTIONS = {
    # Every address that a name resolves to takes its turn.
    "grpc.service_config": json.dumps({"loadBalancingConfig": [{"round_robin": {}}]}),
    "grpc.dns_min_time_between_resolutions_ms": 2_000,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1_000,
    "grpc.keepalive_time_ms": 20_000,  # notices a replica that vanished in the middle of a call
    "grpc.http2.max_pings_without_data": 0,
    "grpc.max_receive_message_length": 64 << 20,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.enable_retries": 0,  # gRPC's own retries would buffer a whole upload; ours read it again
    "grpc.enable_http_proxy": 0,  # a proxy set for the web must not carry scans off the site
}


@dataclass(frozen=True)
class Identity:
    """A client's credentials, and the authority that it trusts. Any of the three certificate files turns TLS on."""

    token_file: Path | None = None
    ca_file: Path | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None

    def tls(self) -> grpc.ChannelCredentials | None:
        if bool(self.certificate_file) != bool(self.key_file):
            raise Misconfigured("a client certificate needs both certificate_file and key_file")
        files = {
            "ca_file": self.ca_file,
            "key_file": self.key_file,
            "certificate_file": self.certificate_file,
        }
        pems = [read_secret(Path(path), name) if path else None for name, path in files.items()]
        return grpc.ssl_channel_credentials(*pems) if any(files.values()) else None

    def headers(self) -> list[Header]:
        """The token is read for each call, so that it can rotate."""
        token = read_tokens(Path(self.token_file))[0] if self.token_file else None
        values = {"authorization": token and f"Bearer {token}", logs.REQUEST_ID_HEADER: logs.request_id()}
        return [(name, value) for name, value in values.items() if value]


class Replicas:
    def __init__(self, address: str, identity: Identity, timeout_s: float, retry_s: float) -> None:
        targets = [target.strip() for target in address.split(",")]
        if not all(re.fullmatch(r"([\w.-]+|\[[\w:.%]+\]):\d{1,5}", target) for target in targets):
            raise Misconfigured(f"a server's address is HOST:PORT, or several with commas, not {address!r}")
        tls, options = identity.tls(), [*_OPTIONS.items()]
        self._channels = [
            grpc.secure_channel(target, tls, options) if tls else grpc.insecure_channel(target, options)
            for target in (f"dns:///{target}" for target in targets)
        ]
        self._address, self._identity, self._timeout_s, self._retry_s = address, identity, timeout_s, retry_s
        self._turns = itertools.count()
        self._answered = False

    def service(self, stub: Callable[[grpc.Channel], Any], *headers: Header) -> Service:
        """A function that calls `attempt(stub, timeout=, metadata=)` on each replica until one takes it."""
        return functools.partial(self._call, [stub(channel) for channel in self._channels], [*headers])

    def _call(self, stubs: list[Any], headers: list[Header], attempt: Callable[..., T]) -> T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_transient),
            wait=tenacity.wait_random_exponential(multiplier=0.02, max=1),
            stop=self._patience(),
            reraise=True,
        )
        return retrying(self._once, stubs, headers, attempt)

    def close(self) -> None:
        for channel in self._channels:
            channel.close()

    def _once(self, stubs: list[Any], headers: list[Header], attempt: Callable[..., T]) -> T:
        stub = stubs[next(self._turns) % len(stubs)]
        try:
            result = attempt(stub, timeout=self._timeout_s, metadata=self._identity.headers() + headers)
        except grpc.RpcError as error:
            raise self._explained(error) from error
        self._answered = True
        return result

    def _explained(self, error: Any) -> Exception:
        code, details = error.code(), error.details()
        trailers = dict(error.trailing_metadata() or ())
        if logs.REQUEST_ID_HEADER not in trailers:  # gRPC wrote these details, not reconiq
            details = f"the scoring service at {self._address} gave {code.name}: {details}"
        return error_of(code, details, retry_after=RETRY_AFTER_HEADER in trailers)

    def _patience(self) -> Callable[[tenacity.RetryCallState], bool]:
        """The rule for giving up: after `timeout_s` of busy replicas, or `retry_s` of unreachable ones.

        Each clock starts at the first such failure, however long the call had run by then.
        """
        since: dict[bool, float] = {}

        def spent(state: tenacity.RetryCallState) -> bool:
            busy = state.outcome is not None and isinstance(state.outcome.exception(), Busy)
            if busy:
                since.pop(False, None)
            patience_s = self._retry_s if self._answered else min(self._retry_s, FIRST_CONTACT_S)
            waited_s = time.monotonic() - since.setdefault(busy, time.monotonic())
            tried_all = state.attempt_number >= len(self._channels)
            return tried_all and waited_s >= (self._timeout_s if busy else patience_s)

        return spent


def _transient(error: BaseException) -> bool:
    """Whether to try again. A call that ran out of time is not repeated, since it would do so again."""
    cause = error.__cause__
    return (
        isinstance(error, Unavailable)
        and isinstance(cause, grpc.Call)
        and cause.code() is not grpc.StatusCode.DEADLINE_EXCEEDED
    )


def upload(send: Callable[..., T], chunks: Iterator[Any], **options: Any) -> T:
    """Call `send(chunks)`, and raise any error that reading the chunks raised.

    Left to itself, gRPC would log that error, which may hold a patient's path, and report only UNKNOWN.
    """
    failures: list[Exception] = []

    def guarded() -> Iterator[Any]:
        try:
            yield from chunks
        except Exception as error:
            failures.append(error)

    try:
        return send(guarded(), **options)
    finally:
        if failures:
            raise failures[0]
