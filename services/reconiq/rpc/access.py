"""Who may call: one model of credentials for gRPC and HTTP."""

import ipaddress
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from reconiq.errors import Misconfigured


class Credentials(BaseModel):
    """Each credential is a file, so that a Kubernetes or Compose secret can be mounted there."""

    model_config = ConfigDict(extra="forbid")

    tokens_file: Path | None = Field(
        None, description="Bearer tokens that may call, a line each: `TOKEN ROLE NAME`."
    )
    tls_certificate: Path | None = Field(None, description="The server's certificate chain, as PEM.")
    tls_key: Path | None = Field(None, description="The server's private key, as PEM.")
    client_ca: Path | None = Field(None, description="Callers need a certificate signed by this authority.")

    def check(self, host: str, listener: str) -> None:
        """Raise `Misconfigured` unless it is safe for `listener`, such as "gRPC", to listen on `host`."""
        if bool(self.tls_certificate) != bool(self.tls_key):
            raise Misconfigured(f"{listener} needs both tls_certificate and tls_key, or neither")
        if self.client_ca and not self.tls_certificate:
            raise Misconfigured(f"{listener} needs tls_certificate and tls_key to check client certificates")
        if not (is_loopback(host) or self.tokens_file or self.client_ca):
            raise Misconfigured(
                f"{listener} would be open to anyone on {host or 'every address'}: "
                "set tokens_file or client_ca, or listen on 127.0.0.1"
            )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def read_secret(path: Path, setting: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise Misconfigured(f"{setting} cannot be read: {error.strerror}") from error
