"""Each client that calls out trusts the site's own authority, and none sends scans through a proxy."""

import ssl
import threading
from contextlib import contextmanager
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

from reconiq.errors import Misconfigured, Unavailable
from reconiq.fleet.drift.settings import DriftSettings
from reconiq.fleet.drift.webhook import _payload, _post
from reconiq.pacs.retrieve import dicomweb
from reconiq.pacs.settings import SpoolSettings
from reconiq.pacs.spool_s3 import S3Spool
from reconiq.trust import authorities
from tests.fleet.drift.conftest import fleet, new_fleet  # noqa: F401
from tests.fleet.drift.test_notifying import drift

DAY = date(2024, 1, 1)


class Empty(BaseHTTPRequestHandler):
    """An empty bucket, an empty archive and a webhook."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self.path)
        body = b"<ListBucketResult></ListBucketResult>" if "list-type" in self.path else b"[]"
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_CONNECT = do_GET


@contextmanager
def serving(authority=None):
    with HTTPServer(("127.0.0.1", 0), Empty) as server:
        server.requests, server.url = [], f"http{'s' * bool(authority)}://127.0.0.1:{server.server_port}"
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def list_s3(url, folder, ca_file=None):
    settings = SpoolSettings(s3_url="s3://spool", s3_endpoint=url, s3_access_key="a", s3_secret_key="b")
    return S3Spool(folder, settings, ca_file).names("1.2")


def test_the_sites_authority_is_trusted_only_when_it_is_named(tmp_path, fleet):  # noqa: F811
    authority, alert = trustme.CA(), drift(fleet)
    pem = authority.cert_pem.bytes()
    (tmp_path / "ca.pem").write_bytes("\ufeffHôpital root\r\n".encode() + pem.replace(b"\n", b"\r\n"))
    (tmp_path / "ca.cer").write_bytes(ssl.PEM_cert_to_DER_cert(pem.decode()))
    with serving(authority) as server:
        for call in (
            lambda ca_file: list_s3(server.url, tmp_path, ca_file),
            lambda ca_file: list(dicomweb.studies(server.url, DAY, DAY, tmp_path, ca_file=ca_file)),
            lambda ca_file: _post(
                _payload(alert), alert.raised_at, DriftSettings(webhook_url=server.url), ca_file
            ),
        ):
            with pytest.raises(Unavailable, match=r"not trusted.*ca_file"):
                call(None)
            for name in ("ca.pem", "ca.cer"):
                assert not server.requests
                call(tmp_path / name)
                assert server.requests
                server.requests.clear()


@pytest.mark.parametrize("content", [b"", b"hello", b"-----BEGIN CERTIFICATE-----\nxx"])
def test_a_file_without_a_certificate_is_refused(tmp_path, content):
    (tmp_path / "ca.pem").write_bytes(content)
    with pytest.raises(Misconfigured, match="holds no certificate"):
        authorities(tmp_path / "ca.pem")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_s3_ignores_the_proxy_of_the_environment(tmp_path, monkeypatch, host):
    with serving() as store, serving() as proxy:
        for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
            for spelling in (name, name.upper()):
                monkeypatch.setenv(spelling, "" if name == "no_proxy" else proxy.url)
        assert list_s3(store.url.replace("127.0.0.1", host), tmp_path) == []
    assert store.requests and not proxy.requests
