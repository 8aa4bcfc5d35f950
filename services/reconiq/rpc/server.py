"""The gRPC server, for callers that have no event loop: `start`, then `stop`."""

import asyncio
import functools
import tempfile
import threading
from collections.abc import Coroutine, Iterable, Mapping
from pkgutil import resolve_name
from typing import Any, Self

import grpc
import uvloop
from google.protobuf.descriptor import FileDescriptor, ServiceDescriptor
from google.protobuf.descriptor_pool import DescriptorPool
from grpc import aio
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from reconiq import logs, sockets
from reconiq.errors import Misconfigured
from reconiq.families import FAMILIES
from reconiq.inference import open_inference_pb2
from reconiq.rpc.access import is_loopback, read_secret
from reconiq.rpc.backend import Backend
from reconiq.rpc.calls import Gate
from reconiq.rpc.inbox import WINDOW_BYTES
from reconiq.rpc.open_inference import InferenceServicer
from reconiq.rpc.permissions import TokenCheck, require_stated
from reconiq.rpc.servicers import ScoringServicer
from reconiq.rpc.settings import GrpcSettings
from reconiq.rpc.tokens import Tokens
from reconiq.scoring.live import LiveScorer
from reconiq.v1 import services_pb2

log = logs.get_logger(__name__)
_OPTIONS = {
    "grpc.so_reuseport": 0,  # else a second server would quietly share the port
    # Connections are renewed every two minutes, because a client looks for new replicas only when one closes.
    # Calls that are running at that moment still finish.
    "grpc.max_connection_age_ms": 120_000,
    "grpc.keepalive_time_ms": 60_000,
    "grpc.http2.min_ping_interval_without_data_ms": 5_000,
    "grpc.enable_channelz": 0,
    # Left to size its own window, gRPC lets in many megabytes of every call that we are not yet reading.
    "grpc.http2.bdp_probe": 0,
    "grpc.http2.lookahead_bytes": WINDOW_BYTES,
    # Pixels arrive in few frames and few reads, because each costs a thread's waking.
    "grpc.http2.max_frame_size": WINDOW_BYTES,
    "grpc.experimental.tcp_max_read_chunk_size": WINDOW_BYTES,
}


class GrpcServer:
    """Serves the families of measures that `scorer` holds, and `extra` servicers (see `Gate.route`)."""

    port: int
    probe_port: int | None = None

    def __init__(
        self,
        settings: GrpcSettings,
        scorer: LiveScorer | None,
        extra: Mapping[ServiceDescriptor, object] | None = None,
    ) -> None:
        settings.check(settings.host, "gRPC")
        self._settings, self._scorer, self._extra = settings, scorer, extra or {}
        self._backend: Backend | None = None
        self._servers: list[aio.Server] = []

    @property
    def address(self) -> str:
        return _address(self._settings.host, self.port)

    def start(self) -> None:
        """Return once calls are being taken."""
        try:
            tempfile.TemporaryFile(dir=self._settings.scratch_dir).close()
        except OSError as error:
            raise Misconfigured(f"scratch_dir cannot be written: {error.strerror}") from error
        _run(self._start())
        log.info("gRPC listening", address=self.address)

    def stop(self) -> None:
        """Fail health checks, refuse new calls, and give running ones `grace_seconds` to finish."""
        if self._backend:
            self._backend.stopping = True
        if self._servers:
            _run(self._stop())
        if self._backend:
            self._backend.close()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def _start(self) -> None:
        settings, servicers = self._settings, dict(self._extra)
        gate = Gate(settings)
        if self._scorer:
            self._backend = Backend(settings, self._scorer, alone=lambda: gate.running == 1)
            servicers |= _scoring_servicers(self._backend)
        for service in servicers:
            require_stated(service)
        names = [service.full_name for service in servicers]
        files = [health_pb2.DESCRIPTOR, reflection_pb2.DESCRIPTOR, *(service.file for service in servicers)]
        described = [*names, health.SERVICE_NAME, reflection.SERVICE_NAME]
        descriptors = _added(DescriptorPool(), files)
        self._health = health.aio.HealthServicer()
        for name in ["", *names]:
            await self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        # A gRPC server admits one call in each turn of the event loop, and sleeps between turns. With the
        # connections spread over several servers, calls are admitted together and share a batch.
        listeners = settings.listeners if self._scorer else 1
        options = _OPTIONS | {
            "grpc.max_receive_message_length": settings.max_message_mib << 20,
            "grpc.so_reuseport": int(listeners > 1),
        }
        interceptors = [TokenCheck(Tokens(settings.tokens_file))] if settings.tokens_file else None
        tls = _credentials(settings)
        # Listeners that share a port would share it with a second server too, so it must first be found free.
        with sockets.listen("gRPC", settings.host, settings.port) as alone:
            self.port = alone.getsockname()[1]
        try:
            for _ in range(listeners):
                server = aio.server(interceptors=interceptors, options=[*options.items()])
                for service, servicer in servicers.items():
                    gate.route(server, service, servicer)
                reflection.enable_server_reflection(described, server, descriptors)
                await self._listen(server, self.port, tls)
            if settings.probe_port is not None:
                probes = aio.server(options=[*_OPTIONS.items()])
                self.probe_port = await self._listen(probes, settings.probe_port)
        except Misconfigured:
            while self._servers:
                await self._servers.pop().stop(None)
            raise
        if not (is_loopback(settings.host) or settings.tls_certificate):
            log.warning("gRPC has no TLS, so tokens and images cross the network unencrypted")

    async def _listen(self, server: aio.Server, port: int, tls: grpc.ServerCredentials | None = None) -> int:
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        address = _address(self._settings.host, port)
        try:
            port = server.add_secure_port(address, tls) if tls else server.add_insecure_port(address)
        except RuntimeError as error:
            causes = "the port is taken or the address is not this machine's"
            raise Misconfigured(
                f"gRPC cannot listen on {address}: {causes}" + ", or the TLS files do not fit" * bool(tls)
            ) from error
        await server.start()
        self._servers.append(server)
        return port

    async def _stop(self) -> None:
        servers, self._servers = self._servers, []
        await self._health.enter_graceful_shutdown()
        await asyncio.sleep(self._settings.drain_seconds)
        await asyncio.gather(*(server.stop(self._settings.grace_seconds) for server in servers))


def _scoring_servicers(backend: Backend) -> dict[ServiceDescriptor, object]:
    ours = services_pb2.DESCRIPTOR.services_by_name
    servicers = {
        ours["ScoringService"]: ScoringServicer(backend, [*FAMILIES]),
        open_inference_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]: InferenceServicer(backend),
    }
    for family in backend.scorer.models.assessors:
        if own := FAMILIES[family].service:
            servicers[ours[own.name]] = resolve_name(own.servicer)(backend, [family])
    return servicers


def _address(host: str, port: int) -> str:
    return f"[{host.strip('[]')}]:{port}" if ":" in host else f"{host}:{port}"


def _credentials(settings: GrpcSettings) -> grpc.ServerCredentials | None:
    if not (settings.tls_key and settings.tls_certificate):
        return None
    pair = read_secret(settings.tls_key, "tls_key"), read_secret(settings.tls_certificate, "tls_certificate")
    authority = read_secret(settings.client_ca, "client_ca") if settings.client_ca else None
    return grpc.ssl_server_credentials([pair], authority, require_client_auth=authority is not None)


def _added(pool: DescriptorPool, files: Iterable[FileDescriptor]) -> DescriptorPool:
    """`pool` with the files and their imports added.

    Reflection needs every service in one pool, and the default pool lacks the Open Inference Protocol.
    """
    for file in files:
        _added(pool, file.dependencies).AddSerializedFile(file.serialized_pb)
    return pool


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """All servers of a process share one event loop, because gRPC's asyncio layer has a single event queue."""
    loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, name="grpc", daemon=True).start()
    return loop


def _run(work: Coroutine[Any, Any, None]) -> None:
    asyncio.run_coroutine_threadsafe(work, _loop()).result()
