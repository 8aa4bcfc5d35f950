"""Settings of the DICOM listener, the spool and the workers."""

import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, SecretStr, StringConstraints, field_validator

from reconiq.cores import usable_cores, usable_memory
from reconiq.errors import Misconfigured
from reconiq.rpc.access import is_loopback

# An AE title is 1 to 16 printable ASCII characters other than the backslash (DICOM PS3.5 table 6.2-1).
AeTitle = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^\s*[ -\[\]-~]{1,16}\s*$")]


@dataclass(frozen=True)
class Sender:
    """An entry of the allow-list: `TITLE`, `10.0.0.0/24` or `TITLE@10.0.0.7`."""

    title: str | None
    network: ipaddress.IPv4Network | ipaddress.IPv6Network | None

    @classmethod
    def parse(cls, entry: str) -> Self:
        title, at, address = (part.strip() for part in entry.rpartition("@"))
        try:
            sender = cls(title or None, ipaddress.ip_network(address, strict=False))
        except ValueError:
            # A mistyped address must not pass for an AE title.
            if at or re.fullmatch(r"[\d.]+\.[\d./*-]+|.*:.*:.*", address):
                raise ValueError(f"{address!r} is not an IP address or network") from None
            sender = cls(address, None)
        if sender.title is not None and not 0 < len(sender.title) <= 16:
            raise ValueError(f"{entry!r} is neither an IP address nor an AE title of 1 to 16 characters")
        return sender

    def is_at(self, host: str) -> bool:
        address = ipaddress.ip_address(host)
        return self.network is None or (getattr(address, "ipv4_mapped", None) or address) in self.network


class DicomSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    host: str = Field("127.0.0.1", description="Any address but loopback needs `allow` or `client_ca`.")
    port: int = Field(11112, ge=0, le=65535, description="0 takes any free port.")
    ae_title: AeTitle = Field("RECONIQ", description="The node's AE title.")
    require_called_title: bool = Field(False, description="Reject associations addressed to another title.")
    allow: list[str] = Field([], description="Who may send: `TITLE@10.0.0.7`, `10.0.0.0/24` or `TITLE`.")
    tls_certificate: Path | None = Field(None, description="The server's certificate chain, as PEM.")
    tls_key: Path | None = Field(None, description="The server's private key, as PEM.")
    client_ca: Path | None = Field(None, description="Senders need a certificate signed by this authority.")
    max_associations: int = Field(200, ge=1, description="Associations open at once.")
    max_object_mib: int = Field(4096, ge=1, description="Size of one CT or MR object.")
    idle_seconds: float = Field(120, gt=0, le=86400, description="A peer silent this long is dropped.")

    @field_validator("allow")
    @classmethod
    def _well_formed(cls, entries: list[str]) -> list[str]:
        for entry in entries:
            Sender.parse(entry)
        return entries

    def check(self) -> None:
        """Raise `Misconfigured` unless it is safe to listen."""
        if bool(self.tls_certificate) != bool(self.tls_key) or (self.client_ca and not self.tls_key):
            raise Misconfigured("DICOM over TLS needs both dicom.tls_certificate and dicom.tls_key")
        if not (is_loopback(self.host) or self.allow or self.client_ca):
            raise Misconfigured(
                f"DICOM would be open to anyone on {self.host or 'every address'}: "
                "list the senders in dicom.allow, set dicom.client_ca, or listen on 127.0.0.1"
            )


class SpoolSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    folder: Path | None = Field(None, description="Where images wait; `spool` in the data folder if unset.")
    retention_hours: float = Field(
        24, ge=0, le=1e6, description="How long images are kept after scoring, for late slices to join."
    )
    quarantine_days: float = Field(30, ge=0, le=1e5, description="How long quarantined images are kept.")
    reserve_mib: int | None = Field(
        None, ge=0, description="Refuse images below this free space; 1024, or a tenth of a smaller disk."
    )
    limit_mib: int | None = Field(
        None, ge=1, description="The most that the folder may hold, where that is less than its disk."
    )
    s3_url: str | None = Field(
        None, pattern=r"^s3://[^/]+", description="`s3://bucket/prefix`, to use S3 in place of the folder."
    )
    s3_endpoint: str | None = Field(None, pattern=r"^https?://", description="Of a store other than AWS.")
    s3_region: str | None = Field(None, description="The bucket's region.")
    s3_access_key: SecretStr | None = Field(None, description="The access key ID.")
    s3_secret_key: SecretStr | None = Field(None, description="The secret access key.")
    s3_ambient_credentials: bool = Field(
        False, description="In place of keys, use the AWS_* variables or the pod's or machine's IAM role."
    )


class WorkerSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    concurrency: int = Field(
        default_factory=lambda: max(2, min(usable_cores(), usable_memory() >> 30, 32)),
        ge=1,
        le=32,
        description="Series scored at once. By default one for each core, as far as each has 1 GiB, and at least 2.",
    )
    attempts: int = Field(4, ge=1, le=20, description="Failures or crashes before a series is quarantined.")
    retry_seconds: float = Field(5, ge=0, le=3600, description="Wait after a failure; it triples each time.")
    timeout_seconds: float = Field(3600, gt=0, description="A series that takes longer is quarantined.")
    grace_seconds: float = Field(25, ge=0, description="On stop, how long running series get to finish.")
    tasks: list[str] = Field([], description="The lesion for each protocol: `*liver* = 8 mm at -15 HU`.")

    @field_validator("tasks")
    @classmethod
    def _well_formed(cls, entries: list[str]) -> list[str]:
        from reconiq.pacs.tasks import Tasks  # It brings NumPy, which reading the settings does not need.

        Tasks(entries)
        return entries


class RedisSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: SecretStr | None = Field(None, description="`redis://:password@host:6379/0`, or `rediss://`.")
    cache_hours: float = Field(24, ge=0, le=1e6, description="How long scores are cached; 0 turns that off.")
