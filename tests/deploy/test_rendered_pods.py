"""Each role runs exactly as the chart renders it, against real stores, and a series goes through."""

import json
import shutil
import ssl
from contextlib import ExitStack
from dataclasses import replace

import httpx
import pytest
import trustme

from reconiq.families import FAMILIES
from reconiq.rpc.client import Client
from reconiq.runtime.bundle import Bundle, write_bundle
from tests.deploy.chart import PRODUCTION, ROLES, render
from tests.deploy.pods import Release
from tests.deploy.scores import assert_scored_as_on_one_machine, saved
from tests.pacs.orthanc import isolated
from tests.pacs.sending import images, send
from tests.servers import eventually, postgresql, redis_server, s3_server

pytestmark = pytest.mark.timeout(900)
QUICK = {"settings": {"quiet_seconds": 5}}
DICOM_PORT = 11112


def start(release, stack):
    """All at once, as an install does."""
    for pod in release.pods.values():
        stack.enter_context(pod.launch())
    migration = release.pods["migrate"]
    assert migration.process.wait() == 0, migration.log.read_text()
    for name, pod in release.pods.items():
        if name != "migrate":
            pod.wait_until_up()
    for role in ROLES:
        assert release.pods[role].passes("startupProbe") and release.pods[role].passes("livenessProbe")


def stored(release, count, *filters):
    worker = release.pods["worker"]
    eventually(lambda: worker.log.read_text().count("series stored") >= count, 240, worker.log.read_text)
    printed = release.pods["web"].output("reconiq", "results", "--json", *filters)
    return {result["series_uid"]: result for result in map(json.loads, printed.splitlines())}


def bearer(tokens):
    return {"authorization": f"Bearer {tokens.split()[0]}"}


@isolated
@pytest.mark.long
def test_default_values_score_promote_and_restore(tmp_path):
    release = Release(tmp_path, render(QUICK))
    pods, secret = release.pods, release.secrets["reconiq-credentials"]
    first, second = images(pixels=256, AccessionNumber="A1"), images(pixels=256, seed=1)
    first_uid, second_uid = first[0].SeriesInstanceUID, second[0].SeriesInstanceUID
    with ExitStack() as stack:
        start(release, stack)
        assert send(DICOM_PORT, first, title="STRANGER") == [None] * 6
        assert send(DICOM_PORT, first) == [0] * 6
        before = stored(release, 1)
        assert_scored_as_on_one_machine(before[first_uid], saved(first, tmp_path / "local"))

        http = stack.enter_context(httpx.Client(trust_env=False, timeout=60))
        assert http.get("http://127.0.0.1:8080/").status_code == 401
        assert http.get("http://127.0.0.1:8080/", headers=bearer(secret["http-tokens"])).status_code == 200
        discard = http.post("http://127.0.0.1:8080/queue/discard", headers=bearer(secret["metrics-token"]))
        assert discard.status_code == 403

        def serves(version):
            metrics = http.get("http://127.0.0.1:8084/metrics", headers=bearer(secret["metrics-token"]))
            return f'reconiq_model_info{{name="perceptual-ct",version="{version}"}} 1' in metrics.text

        assert b"NOAUTH" in pods["redis"].output("redis-cli", "ping")
        keys = pods["redis"].output("redis-cli", "-a", secret["redis-password"], "dbsize")
        assert int(keys) > 0, "the worker should have cached its score"

        dump = pods["postgresql"].output("pg_dump", "-U", "reconiq", "-Fc", "reconiq")

        # A promotion made in one scoring pod reaches the other, and fails in a pod that shares no models.
        bundle = Bundle.default("perceptual-ct")
        manifest = replace(bundle.manifest, version="9.9")
        write_bundle(tmp_path / "reconiq-models/trained/site", manifest, bundle.files)
        pods["detectability"].output("reconiq", "models", "promote", "/var/lib/reconiq/models/trained/site")
        assert pods["web"].run("touch", "/var/lib/reconiq/models/x").returncode != 0
        eventually(lambda: serves("9.9"))
        models = pods["detectability"].output("tar", "c", "-C", "/var/lib/reconiq", "models")

        assert send(DICOM_PORT, second) == [0] * 6
        eventually(lambda: pods["worker"].log.read_text().count("series stored") == 2)

        # The manual's restore. What came after the backup is still in the spool, and is scored again.
        for role in ("gateway", "worker", "web"):
            pods[role].kill()
        pods["postgresql"].output("dropdb", "-U", "reconiq", "--force", "reconiq")
        pods["postgresql"].output("createdb", "-U", "reconiq", "reconiq")
        pods["postgresql"].output("pg_restore", "-U", "reconiq", "-1", "-d", "reconiq", input=dump)
        shutil.rmtree(tmp_path / "reconiq-models/perceptual-ct")
        eventually(lambda: serves(bundle.manifest.version))
        unpack = ["tar", "x", "-C", "/var/lib/reconiq/models", "--strip-components", "1"]
        pods["detectability"].output(*unpack, input=models)
        eventually(lambda: serves("9.9"))
        pods["worker"].start()
        after = stored(release, 3)
        assert after[first_uid] == before[first_uid]
        assert after[second_uid]["models"]["perceptual-ct"] == "9.9"
        assert list(stored(release, 3, "--accession-number", "A1")) == [first_uid]


@isolated
@pytest.mark.long
def test_production_values_with_outside_stores_and_client_certificates(tmp_path):
    authority = trustme.CA()
    issued = authority.issue_cert(*(f"reconiq-{role}" for role in ("web", *FAMILIES)), "127.0.0.1")
    pems = {
        "ca.crt": authority.cert_pem,
        "tls.crt": issued.cert_chain_pems[0],
        "tls.key": issued.private_key_pem,
    }
    for name, pem in pems.items():
        pem.write_to_path(tmp_path / name)
    anonymous, certified = (ssl.create_default_context(cafile=tmp_path / "ca.crt") for _ in range(2))
    issued.configure_cert(certified)
    token, series = "a-token-for-these-tests", images(pixels=256)
    (tmp_path / "token").write_text(token)

    with ExitStack() as stack:
        s3, redis = (stack.enter_context(server(tmp_path).launch()) for server in (s3_server, redis_server))
        database = stack.enter_context(postgresql())
        secrets = {
            "reconiq-credentials": dict.fromkeys(["http-tokens", "grpc-tokens", "accession-key"], token),
            "reconiq-tls": {name: pem.bytes().decode() for name, pem in pems.items()},
            "reconiq-postgresql": {"password": "unchecked"},
            "reconiq-redis": {"url": redis.url},
            "reconiq-s3": {
                "access-key": s3.settings["s3_access_key"],
                "secret-key": s3.settings["s3_secret_key"],
            },
        }
        here = {
            "tls": {"clientCertificates": True},
            "dicom": {
                "allow": ["PACS@127.0.0.1"],
                "tls": {"secret": "reconiq-tls", "clientCertificates": True},
            },
            "postgresql": {"url": database.url},
            "spool": {"s3": {"url": s3.settings["s3_url"], "endpoint": s3.settings["s3_endpoint"]}},
        }
        release = Release(tmp_path, render(PRODUCTION, QUICK | here), secrets)
        assert set(release.pods) == {*ROLES, "migrate"}
        start(release, stack)
        s3.wait_until_up()

        assert send(DICOM_PORT, series) == [None] * 6
        assert send(DICOM_PORT, series, tls_args=(certified, "127.0.0.1")) == [0] * 6
        (result,) = stored(release, 1).values()
        assert_scored_as_on_one_machine(result, saved(series, tmp_path / "local"))
        assert not list(tmp_path.glob("*/spool/v1/*/*.dcm")), "the images should be in S3 alone"

        for context, status in ((anonymous, 403), (certified, 200)):
            page = httpx.get(
                "https://127.0.0.1:8080/", headers=bearer(token), verify=context, trust_env=False
            )
            assert page.status_code == status
        files = {
            "ca_file": "ca.crt",
            "certificate_file": "tls.crt",
            "key_file": "tls.key",
            "token_file": "token",
        }
        with Client("127.0.0.1:50051", **{key: tmp_path / name for key, name in files.items()}) as batch:
            assert batch.versions() == {"detectability": result["models"]["detectability"]}
