import json
import logging
import socket
import ssl
import subprocess
import sys

import httpx
import pytest
import trustme

from reconiq import logs
from reconiq.errors import Misconfigured
from reconiq.fleet import decisions
from reconiq.web.server import WebServer
from reconiq.web.settings import WebSettings

TOKEN, SECOND_TOKEN = "correct-horse-battery", "another-long-token-2"
BEARER = {"authorization": f"Bearer {TOKEN}"}
BROWSER = {"accept": "text/html"}


@pytest.fixture
def tokens(tmp_path):
    (tmp_path / "tokens").write_text(f"{TOKEN}\n{SECOND_TOKEN}\n")
    return tmp_path / "tokens"


def test_an_open_address_without_credentials_does_not_start():
    with pytest.raises(Misconfigured, match="tokens_file or client_ca"):
        WebServer(WebSettings(host="0.0.0.0", port=0))


def test_a_taken_port_and_a_bad_certificate_are_named(tokens):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(Misconfigured, match="cannot listen"):
        WebServer(WebSettings(port=taken.getsockname()[1]))
    with pytest.raises(Misconfigured, match="certificate, key or client_ca is unusable"):
        WebServer(WebSettings(port=0, tls_certificate=tokens, tls_key=tokens))


def test_probes_need_no_credentials_and_say_what_is_wrong(tokens):
    problems = ["the database cannot be used"]
    with WebServer(
        WebSettings(port=0, tokens_file=tokens, allowed_hosts=["a.test"]), ready=lambda: problems
    ) as web:
        client = httpx.Client(base_url=web.url, headers={"host": "pod.test"})
        assert (client.get("/readyz").status_code, client.get("/readyz").text) == (503, f"{problems.pop()}\n")
        assert [client.get(path).status_code for path in ("/readyz", "/healthz", "/metrics")] == [
            200,
            200,
            401,
        ]
        assert "reconiq_http_request_seconds_count" in client.get("/metrics", headers=BEARER).text


def test_probes_alone_import_no_pages():
    code = """if True:
        import sys
        from reconiq.web.server import WebServer, WebSettings
        WebServer(WebSettings(port=0))
        assert not {"fastapi", "sqlalchemy", "jinja2"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_everything_but_the_login_needs_a_token(serve, tokens):
    client = serve(tokens_file=tokens)
    for path in ("/", "/results.csv", "/results/1/image.jpg", "/rank/votes.csv", "/static", "/login/x"):
        assert client.get(path).status_code == 401
        assert client.get(path, headers={"authorization": "Bearer wrong"}).status_code == 401
    assert client.post("/queue/retry", data={"series_uid": "1"}).status_code == 401
    assert client.get("/results?modality=CT", headers=BROWSER).headers["location"] == (
        "/login?next=%2Fresults%3Fmodality%3DCT"
    )
    assert [client.get(path).status_code for path in ("/login", "/static/style.css")] == [200, 200]
    assert client.get("/", headers=BEARER).status_code == 200


def test_a_login_holds_on_every_replica_until_its_token_is_withdrawn(serve, tokens):
    one, other = serve(tokens_file=tokens), serve(tokens_file=tokens)
    assert one.post("/login", data={"token": "wrong"}).status_code == 401
    answer = one.post("/login", data={"token": f" {TOKEN} ", "next": "/alerts"})
    assert answer.headers["location"] == "/alerts"
    assert "HttpOnly" in answer.headers["set-cookie"]
    assert TOKEN not in answer.headers["set-cookie"]
    other.cookies = one.cookies
    assert other.get("/").status_code == 200
    tokens.write_text(SECOND_TOKEN)
    assert other.get("/").status_code == 401


@pytest.mark.parametrize("target", ["//other.test", "https://other.test", "/\\other.test", "/\t/other.test"])
def test_a_login_leads_only_to_our_own_pages(serve, tokens, target):
    answer = serve(tokens_file=tokens).post("/login", data={"token": TOKEN, "next": target})
    assert answer.headers["location"] == "/"


def test_client_certificates_are_demanded_of_all_but_probes(fleet, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    files = {"tls_certificate": "server.pem", "tls_key": "server.pem", "client_ca": "ca.pem"}

    def get(path, issuer=None, form=None):
        context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
        if issuer:
            issuer.issue_cert("physicist.test", common_name="QA desk").configure_cert(context)
        return httpx.request("POST" if form else "GET", web.url + path, data=form, verify=context).status_code

    with WebServer(
        WebSettings(port=0, **{key: tmp_path / name for key, name in files.items()}), fleet.store
    ) as web:
        assert [get("/", authority), get("/"), get("/metrics"), get("/readyz")] == [200, 403, 403, 200]
        with pytest.raises(httpx.TransportError):
            get("/", trustme.CA())
        fleet.scan(range(1))
        assert get("/names/scanners/1/rename", authority, {"name": "East", "by": "Ann"}) == 303
    with fleet.database.read() as connection:
        assert decisions.history(connection, 1)[0].actor == "Ann (certificate QA desk)"


def test_without_credentials_only_known_host_names_are_answered(serve):
    client = serve(allowed_hosts=["QA.test"])
    names = {"localhost:80": 200, "[::1]:80": 200, "qa.test": 200, "rebound.test": 400, "[": 400}
    for path in ("/", "/metrics"):
        assert {name: client.get(path, headers={"host": name}).status_code for name in names} == names


@pytest.mark.parametrize(
    "headers",
    [
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"origin": "http://other.test"},
        {"origin": "null"},
    ],
)
def test_another_site_can_change_nothing(client, fleet, headers):
    fleet.scan(range(1))
    assert client.post("/names/scanners/1/rename", data={"name": "x"}, headers=headers).status_code == 403
    assert fleet.store.scanners.get(1).name == "CT 1"
    ours = {"origin": str(client.base_url).rstrip("/")}
    assert client.post("/names/scanners/1/rename", data={"name": "x"}, headers=ours).status_code == 303


def test_past_a_limit_the_refusal_is_clear_and_the_server_serves_on(serve):
    client = serve(requests_per_minute=5)
    assert client.post("/results/lookup", data={"accession_number": "1" * 70_000}).status_code == 413
    assert client.get("/results", params={"modality": "x" * 5000}).status_code == 414
    assert [client.get("/alerts").status_code for _ in range(4)] == [200, 200, 200, 429]
    assert client.get("/readyz").status_code == 200


def test_a_silent_connection_is_dropped(client, monkeypatch):
    monkeypatch.setattr("reconiq.web.server.FIRST_REQUEST_SECONDS", 0.05)
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=60) as silent:
        assert silent.recv(1) == b""


def test_a_fault_shows_and_logs_its_request_id_but_not_its_text(client, fleet, monkeypatch, capsys):
    def fail(*_, **__):
        raise RuntimeError("Plantagenet")

    monkeypatch.setattr(fleet.store, "page", fail)
    monkeypatch.setattr(logging.root, "handlers", [])
    logs.configure("WARNING")
    answer = client.get("/results", headers=BROWSER | {"x-request-id": "trace-7"})
    client.get("/healthz")  # the answer goes out just before the log is written
    assert (answer.status_code, answer.headers["x-request-id"]) == (500, "trace-7")
    assert "trace-7" in answer.text
    assert "default-src 'none'" in answer.headers["content-security-policy"]
    logged = capsys.readouterr().err
    assert json.loads(logged)["request_id"] == "trace-7"
    assert "Plantagenet" not in answer.text + logged
