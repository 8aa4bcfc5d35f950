"""Trusting a hospital's own certificate authority, beside the public ones."""

import ssl
from pathlib import Path

import httpx

from reconiq.errors import Misconfigured

UNTRUSTED = "its certificate is not trusted; if your own authority signed it, set ca_file"


def tls_context(ca_file: Path | None) -> ssl.SSLContext:
    """The context with which an HTTPS client checks its server."""
    context = httpx.create_ssl_context()
    if ca_file:
        context.load_verify_locations(cadata=authorities(ca_file))
    return context


def authorities(ca_file: Path) -> str:
    """The file's certificates as PEM. It may be PEM with any text around it, or the DER that Windows exports."""
    holder = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        content = ca_file.read_bytes()
        start = content.find(b"-----BEGIN")
        pem = ssl.DER_cert_to_PEM_cert(content) if start < 0 else content[start:].decode("ascii", "ignore")
        holder.load_verify_locations(cadata=pem)
    except ssl.SSLError:
        raise Misconfigured("ca_file holds no certificate; give the authority's, as PEM or DER") from None
    except OSError as error:
        raise Misconfigured(f"ca_file cannot be read: {error.strerror}") from None
    return pem


def failure(error: BaseException) -> str:
    """Why a connection failed. The error's own text is not given, since it may quote an address that is secret."""
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return UNTRUSTED
    return type(error).__name__
