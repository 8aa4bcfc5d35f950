"""What the chart renders, and what it refuses to."""

import json
import re
import subprocess
import sys
import tomllib

import pytest
import yaml

from reconiq.families import FAMILIES
from reconiq.node.configuration import FIELDS, SECRETS, load_settings, variable
from tests.deploy.chart import (
    CHART,
    GPU,
    PRODUCTION,
    ROLES,
    Refused,
    environment,
    helm,
    of_kind,
    pod_templates,
    render,
    selects,
)
from tests.deploy.containers import CHECKOUT


def test_the_chart_and_the_compose_stack_hold_the_registrys_families():
    subprocess.run([sys.executable, CHECKOUT / "deploy/generate.py", "--check"], check=True)


def test_the_released_roles_keep_their_ports():
    roles = yaml.safe_load((CHART / "values.yaml").read_text())["roles"]
    ports = {name: (role["httpPort"], role.get("grpcPort")) for name, role in roles.items()}
    released = {"detectability": (8083, 50051), "perceptual": (8084, 50052), "web": (8080, 50053)}
    assert released.items() <= ports.items()


def test_it_lints_and_has_the_packages_version():
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART)
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    assert f"image: reconiq:{version}\n" in (CHECKOUT / "deploy/compose.yaml").read_text()


def test_every_setting_can_be_given_and_no_secret_in_the_open():
    schema = json.loads((CHART / "values.schema.json").read_text())
    offered = set(schema["definitions"]["settings"]["propertyNames"]["enum"])
    assert offered <= set(FIELDS) - set(SECRETS)
    secret_names = schema["properties"]["secretSettings"]["propertyNames"]["pattern"]
    assert [key for key in FIELDS if re.search(secret_names, key)] == SECRETS
    tls = {"secret": "tls", "clientCertificates": True}
    values = {"tls": tls, "dicom": {"tls": tls}, "spool": {"s3": {"region": "a"}}}
    pods = pod_templates(render(PRODUCTION, values | {"caSecret": {"name": "ca", "key": "ca.crt"}}))
    rendered = {name for pod in pods.values() for name in environment(pod)}
    left = {key for key in set(FIELDS) - offered - set(SECRETS) if variable(key) not in rendered}
    left.remove(f"scoring.{next(iter(FAMILIES))}")  # the first family is at scoring.address
    assert left == {"role", "spool.folder", "grpc.scratch_dir", "grpc.probe_port"}, (
        "add it to values.schema.json"
    )


def test_settings_keep_their_values_and_a_role_overrides_them():
    shared = {"spool.reserve_mib": 2_000_000, "redis.cache_hours": 0, "reports.summary_image": False}
    shared |= {"drift.institutions": ['St "A"', "B: 2", "C, North"], "log_level": "warning"}
    pods = pod_templates(render({"settings": shared, "roles": {"web": {"settings": {"log_level": "debug"}}}}))
    given = [environment(pods["worker"])[variable(key)] for key in shared]
    institutions = {variable("drift.institutions"): given.pop(3)}
    assert load_settings(environment=institutions).drift.institutions == shared["drift.institutions"]
    assert given == ["2000000", "0", "false", "warning"]
    assert environment(pods["web"])["RECONIQ_LOG_LEVEL"] == "debug"


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"dicom": {"port": 99999}}, "port"),
        ({"roles": {"worker": {"replica": 2}}}, "replica"),
        ({"roles": {"perceptaul": {"replicas": 2}}}, "perceptaul"),
        ({"settings": {"quiet_second": 5}}, "quiet_second"),
        ({"settings": {"drift.webhook_token": "x"}}, "webhook_token"),
        ({"dicom": {"allow": []}}, "list the senders"),
        ({"dicom": {"service": {"type": "LoadBalancer"}}}, "could claim the title PACS"),
        ({"tls": {"clientCertificates": True}}, "needs tls.secret"),
        (
            {"tls": {"secret": "a", "clientCertificates": True}, "ingress": {"host": "a"}},
            "turn the ingress away",
        ),
        ({"postgresql": {"url": "postgresql://me:secret@db/x"}}, "show its password"),
        ({"postgresql": {"url": "postgresql://me@db:5432/x"}}, "would block postgresql.url"),
        ({"settings": {"reports.destination": "PACS@pacs:104"}}, "would block reports.destination"),
        ({"spool": {"s3": {"url": "s3://b"}}}, "needs spool.s3.secret"),
        ({"keda": {"enabled": True}}, "needs keda.prometheus"),
        ({"training": {"enabled": True}}, "needs training.dataClaim"),
    ],
)
def test_unsafe_or_unworkable_values_are_refused(values, cause):
    with pytest.raises(Refused, match=cause):
        render(values)


def test_pods_that_share_a_one_node_volume_stay_together_and_can_be_drained():
    objects = render({"roles": {role: {"replicas": 2} for role in ROLES}})
    pods = pod_templates(objects)
    for pair in (["gateway", "worker"], [*FAMILIES]):
        for name in pair:
            (term,) = pods[name]["spec"]["affinity"]["podAffinity"][
                "requiredDuringSchedulingIgnoredDuringExecution"
            ]
            assert {other for other, pod in pods.items() if selects(term["labelSelector"], pod)} == set(pair)
    assert list(of_kind(objects, "PodDisruptionBudget")) == ["web"]


def test_an_upgrade_stops_the_old_workers_first_and_keeps_the_other_roles_serving():
    deployments = (each for each in render() if each["kind"] == "Deployment" and "strategy" in each["spec"])
    stopped = {
        each["metadata"]["name"]: each["spec"]["strategy"].get("rollingUpdate", {}).get("maxUnavailable")
        for each in deployments
    }
    assert [stopped[f"reconiq-{role}"] for role in ("worker", "gateway", "web")] == ["100%", 0, 0]


def test_gpu_values_reach_the_scoring_roles_alone():
    for name, pod in pod_templates(render(PRODUCTION, GPU)).items():
        container = pod["spec"]["containers"][0]
        marks = [
            environment(pod).get("RECONIQ_DEVICE") == "cuda",
            "nvidia.com/gpu" in container["resources"]["limits"],
            "reconiq-gpu:" in container["image"],
        ]
        assert marks == [name in FAMILIES] * 3
        assert "affinity" not in pod["spec"]


def test_network_policies_allow_exactly_the_calls_that_roles_are_set_to_make():
    objects = render({"networkPolicy": {"dicomFrom": [], "grpcFrom": [], "httpFrom": []}})
    pods = pod_templates(objects)
    policies = [each["spec"] for each in objects if each["kind"] == "NetworkPolicy"]

    def allowed(pod, direction, side, peer, port):
        own = [
            each
            for each in policies
            if selects(each["podSelector"], pod) and direction in each["policyTypes"]
        ]
        return not own or any(
            (not rule.get("ports") or {"port": port} in rule["ports"])
            and (not rule.get(side) or any(selects(each["podSelector"], peer) for each in rule[side]))
            for policy in own
            for rule in policy.get(direction.lower()) or []
        )

    open_routes = {
        (caller, callee, str(port["containerPort"]))
        for caller, source in pods.items()
        for callee, target in pods.items()
        for port in target["spec"]["containers"][0].get("ports", [])
        if allowed(source, "Egress", "to", target, port["name"])
        and allowed(target, "Ingress", "from", source, port["name"])
    }
    needed = {
        (caller, *address)
        for caller, pod in pods.items()
        for address in re.findall(r"reconiq-(\w+):(\d+)", str(environment(pod)))
    }
    assert open_routes == needed and len(needed) == 5 + 2 * len(FAMILIES)


def test_dns_is_open_on_openshifts_port_too_but_only_towards_its_dns_pods():
    rules = of_kind(render(), "NetworkPolicy")["egress"]["spec"]["egress"]
    peers = {
        (port["port"], port["protocol"]): rule.get("to") for rule in rules for port in rule.get("ports", [])
    }
    openshift = [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "openshift-dns"}}}]
    assert peers == {(53, "UDP"): None, (53, "TCP"): None, (5353, "UDP"): openshift, (5353, "TCP"): openshift}


@pytest.mark.parametrize(
    ("values", "gateway", "worker"),
    [
        ([], "204800", "204800"),
        ([{"spool": {"volume": {"size": "2T"}}}], "1907348", "1907348"),
        ([{"spool": {"volume": {"existingClaim": "ours"}}}], None, None),
        ([{"settings": {"spool.limit_mib": 7}}], "7", "7"),
        ([PRODUCTION, {"roles": {"gateway": {"scratch": "500M"}}}], "476", "20480"),
    ],
)
def test_the_spool_is_told_the_limit_of_the_volume_that_it_is_on(values, gateway, worker):
    pods = pod_templates(render(*values))
    limits = [environment(pods[role]).get("RECONIQ_SPOOL_LIMIT_MIB") for role in ("gateway", "worker")]
    assert limits == [gateway, worker]


def test_the_allow_lists_addresses_may_reach_the_gateway():
    values = {
        "dicom": {"allow": ["PACS@10.0.0.5", "10.1.0.0/16", "A@fd00::5", "CT1"]},
        "networkPolicy": {"dicomFrom": []},
    }
    rules = of_kind(render(values), "NetworkPolicy")["gateway"]["spec"]["ingress"]
    (peers,) = [rule["from"] for rule in rules if rule["ports"] == [{"port": "dicom"}]]
    assert [each["ipBlock"]["cidr"] for each in peers] == ["10.0.0.5/32", "10.1.0.0/16", "fd00::5/128"]


def test_a_release_sees_only_its_own_metrics():
    objects = render(PRODUCTION, {"keda": {"enabled": True, "prometheus": "http://prometheus:9090"}})
    (dashboard,) = of_kind(objects, "ConfigMap")["dashboard"]["data"].values()
    groups = of_kind(objects, "PrometheusRule")["metrics"]["spec"]["groups"]
    queries = [target["expr"] for panel in json.loads(dashboard)["panels"] for target in panel["targets"]]
    queries += [rule["expr"] for group in groups for rule in group["rules"]]
    queries.append(of_kind(objects, "ScaledObject")["worker"]["spec"]["triggers"][0]["metadata"]["query"])
    own = '{job="reconiq",namespace="imaging",service="reconiq-metrics"'
    for query in queries:
        assert query.count(own) == len(re.findall(r"\b(?:reconiq_\w+|process_\w+|up)\b", query)) > 0, query
    monitor = of_kind(objects, "ServiceMonitor")["metrics"]["spec"]
    scraped = [each for each in of_kind(objects, "Service").values() if selects(monitor["selector"], each)]
    assert [each["metadata"]["name"] for each in scraped] == ["reconiq-metrics"]


def test_the_sites_authority_reaches_the_roles_that_call_out():
    pods = pod_templates(render({"caSecret": {"name": "hospital"}}))
    for role in ("gateway", "worker"):
        assert environment(pods[role])["RECONIQ_CA_FILE"] == "/etc/reconiq/secrets/ca_file"
        source = {"secret": {"name": "hospital", "items": [{"key": "ca.crt", "path": "ca_file"}]}}
        assert any(
            source in each.get("projected", {}).get("sources", []) for each in pods[role]["spec"]["volumes"]
        )
