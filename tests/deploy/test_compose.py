"""The Compose stack, service by service, with a real Orthanc in front and a real Prometheus behind."""

import io
import json
import math
import re
import shutil
import stat
import subprocess
from contextlib import ExitStack

import httpx
import pytest
import yaml

from reconiq.database.engine import Database
from reconiq.families import FAMILIES
from tests.deploy.chart import ROLES
from tests.deploy.containers import CHECKOUT, Container, entrypoint
from tests.fleet.drift.exams import Fleet
from tests.pacs.orthanc import isolated
from tests.pacs.sending import images, send
from tests.programs import program
from tests.servers import eventually, listens

pytestmark = pytest.mark.timeout(900)
RULES = yaml.safe_load((CHECKOUT / "deploy/prometheus/alerts.yml").read_text())
ALERTS = {rule["alert"]: rule["expr"] for group in RULES["groups"] for rule in group["rules"]}


def prepared(folder):
    """A copy of the stack with its secrets, as Compose itself reads it."""
    shutil.copytree(CHECKOUT / "deploy", folder, ignore=shutil.ignore_patterns("secrets"))
    subprocess.run([folder / "make-secrets.sh"], check=True)
    command = [program("docker-compose"), "--file", folder / "compose.yaml", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, env={"HOME": str(folder)}))


def container(folder, config, name):
    service, mounts = config["services"][name], {}
    scratch = [{"type": "volume", "target": each.partition(":")[0]} for each in service.get("tmpfs", [])]
    for number, volume in enumerate(service.get("volumes", []) + scratch):
        source = folder / volume.get("source", f"{name}-{number}")
        if volume["type"] == "volume":
            source.mkdir(exist_ok=True)
        mounts[volume["target"]] = source, volume.get("read_only", False)
    mounts |= {
        each["target"]: (config["secrets"][each["source"]]["file"], True) for each in service["secrets"]
    }
    command = [word.replace("$$", "$") for word in service.get("command") or []]
    in_image = {"RECONIQ_DATA_DIR": "/var/lib/reconiq"}
    return Container(
        folder,
        name,
        entrypoint(service["image"]) + command,
        environment=in_image | service.get("environment", {}),
        mounts=mounts,
        hosts=config["services"],
        user=int(service.get("user", "10001").partition(":")[0]),
    )


def test_alert_rules_pass_their_unit_tests():
    cases = CHECKOUT / "deploy/prometheus/alerts.test.yml"
    done = subprocess.run([program("promtool"), "test", "rules", cases], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    checks = [
        check for case in yaml.safe_load(cases.read_text())["tests"] for check in case["alert_rule_test"]
    ]
    for firing in (True, False):
        assert {check["alertname"] for check in checks if ("exp_alerts" in check) is firing} == set(ALERTS)


def test_ports_are_on_loopback_and_secrets_are_private_and_kept(tmp_path):
    config, secrets = prepared(tmp_path / "deploy"), tmp_path / "deploy/secrets"
    assert {port["host_ip"] for each in config["services"].values() for port in each.get("ports", [])} == {
        "127.0.0.1"
    }
    assert stat.S_IMODE(secrets.stat().st_mode) == 0o700
    before = {path: path.read_text() for path in secrets.iterdir()}
    assert {each["file"] for each in config["secrets"].values()} <= set(map(str, before))
    assert len(set(before.values())) == len(before)
    subprocess.run([tmp_path / "deploy/make-secrets.sh"], check=True)
    assert {path: path.read_text() for path in secrets.iterdir()} == before


@isolated
@pytest.mark.long
def test_a_series_goes_round_and_every_dashboard_query_returns_data(tmp_path):
    config = prepared(tmp_path / "deploy")

    def secret(name):
        return (tmp_path / "deploy/secrets" / name).read_text().strip()

    with ExitStack() as stack:
        names = set(config["services"]) - {"grafana"}
        services = {name: stack.enter_context(container(tmp_path, config, name).launch()) for name in names}
        http = stack.enter_context(httpx.Client(trust_env=False, timeout=60))
        pacs = stack.enter_context(
            httpx.Client(
                base_url="http://127.0.0.1:8042", auth=("admin", secret("orthanc-password")), trust_env=False
            )
        )

        def logs():
            return "\n".join(f"{name}: {each.log.read_text()[-600:]}" for name, each in services.items())

        def query(expression):
            answer = http.get("http://127.0.0.1:9090/api/v1/query", params={"query": expression})
            results = answer.json()["data"]["result"] if answer.status_code != 503 else []
            return [each["metric"] for each in results if not math.isnan(float(each["value"][1]))]

        def store(series):
            for image in series:
                image.save_as(file := io.BytesIO(), enforce_file_format=True)
                pacs.post("/instances", content=file.getvalue()).raise_for_status()

        def reports():
            return pacs.post("/tools/find", json={"Level": "Series", "Query": {"Modality": "SR"}}).json()

        assert services["migrate"].process.wait() == 0, logs()
        eventually(lambda: all(map(listens, (8042, 9090, 11112))), 240, logs)
        assert http.get("http://127.0.0.1:8042/patients").status_code == 401
        store(images(pixels=256))
        assert send(11112, images(), title="STRANGER") == [None] * 6

        database = Database("postgresql://reconiq@127.0.0.1:5432/reconiq", secret("database-password"))
        stack.callback(database.close)
        Fleet(database).scan(range(32))
        Fleet(database).scan(range(32, 44), dose=0.4)

        # A rate needs a counter to rise between two scrapes, and some counters begin with the first series.
        eventually(lambda: reports() and query('reconiq_series_jobs_total{outcome="stored"} > 0'), 240, logs)
        eventually(
            lambda: (
                len(query('count by (component) (reconiq_grpc_calls_total{method=~".*ScoreVolume"})'))
                == len(FAMILIES)
            )
        )
        store(images(pixels=256, seed=1))
        eventually(lambda: len(reports()) == 2, 240, logs)
        assert not query("reconiq_dropped_objects_total > 0"), "the reports should not be routed back"

        dashboard = json.loads((CHECKOUT / "deploy/grafana/dashboard.json").read_text())
        targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
        assert targets
        for target in targets:
            expression = target["expr"].replace("$__rate_interval", "10m")
            found = eventually(
                lambda expression=expression: query(expression), 60, lambda target=target: target
            )
            assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) <= set(found[0]), target

        # The rules' unit tests make up their series; these are the real ones.
        (drift,) = eventually(lambda: query('ALERTS{alertname="ReconiqScannerDrift",alertstate="firing"}'))
        assert drift["scanner"] == "CT 1"
        eventually(lambda: not query('ALERTS{severity="critical"}'), explain=lambda: query("ALERTS"))
        assert {each["component"] for each in query("up == 1")} == set(ROLES)
        described = http.get("http://127.0.0.1:9090/api/v1/metadata").json()["data"]
        for name in set(re.findall(r"reconiq_\w+", " ".join(ALERTS.values()))):
            assert name in described, name
        services["worker"].kill()
        eventually(lambda: query('ALERTS{alertname="ReconiqRoleDown",component="worker"}'))
