"""Settings of the gRPC server, and of a role that calls it."""

from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, create_model

from reconiq.families import FAMILIES
from reconiq.rpc.access import Credentials


class GrpcSettings(Credentials):
    host: str = Field("127.0.0.1", description="Any address but loopback needs credentials.")
    port: int = Field(50051, ge=0, le=65535, description="0 takes any free port.")
    probe_port: int | None = Field(
        None, ge=0, le=65535, description="Serves only health, without TLS, for probes that have none."
    )
    listeners: int = Field(
        8, ge=1, le=64, description="Sockets that share the port. With 1, no other program can join them."
    )
    drain_seconds: float = Field(0, ge=0, description="On stop, how long to serve on while health fails.")
    grace_seconds: float = Field(30, ge=0, description="On stop, how long running calls get to finish.")
    scratch_dir: Path | None = Field(None, description="Where uploads wait, in files without a name.")

    max_message_mib: int = Field(32, ge=2, le=2047, description="Size of one message.")
    max_upload_mib: int = Field(16384, ge=1, description="Size of all the pixels or files of one call.")
    max_uploads: int = Field(32, ge=1, description="Calls that may be sending volumes or files at once.")
    max_calls: int = Field(512, ge=1, description="Calls in progress, streams included.")
    max_calls_per_second: int = Field(50_000, ge=1, description="Calls begun, over all callers.")
    idle_seconds: float = Field(120, gt=0, description="How long an upload may stall between chunks.")


_ADDRESS_FIELDS: dict[str, Any] = {
    family: (str | None, Field(None, description=f"The {family} service, if it runs apart."))
    for family in FAMILIES
}
_FamilyAddresses: Any = create_model("FamilyAddresses", **_ADDRESS_FIELDS)


class ClientSettings(_FamilyAddresses):
    """The arguments of `reconiq.rpc.client.Client`, with an optional address for each model family."""

    model_config = ConfigDict(extra="forbid")

    address: str = Field(description="HOST:PORT of the scoring service; separate replicas with commas.")
    token_file: Path | None = Field(None, description="Its first token is sent with each call.")
    ca_file: Path | None = Field(None, description="Use TLS, and trust this authority.")
    certificate_file: Path | None = Field(None, description="The client's certificate chain, as PEM.")
    key_file: Path | None = Field(None, description="The client's private key, as PEM.")
    timeout_s: float = Field(600, gt=0, description="Deadline of one attempt.")
    retry_s: float = Field(30, ge=0, description="How long to keep trying while no replica takes a call.")
