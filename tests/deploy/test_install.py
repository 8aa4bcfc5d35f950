"""The chart on a real API server, in a namespace that enforces the restricted profile."""

import copy

import pytest

from reconiq.families import FAMILIES
from tests.deploy.api_server import api_server, define
from tests.deploy.chart import CHART, GPU, PRODUCTION, ROLES, helm
from tests.servers import eventually

CORE, APPS, BATCH = (f"/{group}/namespaces/imaging" for group in ("api/v1", "apis/apps/v1", "apis/batch/v1"))
SECRET = f"{CORE}/secrets/reconiq-credentials"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as client:
        namespace = {"name": "imaging", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        client.post("/api/v1/namespaces", json={"metadata": namespace}).raise_for_status()
        client.helm = lambda *arguments, values=(): helm(
            *arguments, values=values, kubeconfig=client.kubeconfig
        )
        define(client, "keda.sh", "v1alpha1", "ScaledObject")
        yield client


def listed(cluster, path, release):
    found = cluster.get(path, params={"labelSelector": f"app.kubernetes.io/instance={release}"})
    items = found.raise_for_status().json()["items"]
    return {each["metadata"]["labels"]["app.kubernetes.io/component"]: each for each in items}


def templates(cluster, release):
    kinds = (f"{APPS}/deployments", f"{APPS}/statefulsets", f"{BATCH}/jobs")
    return {
        name: each["spec"]["template"]
        for kind in kinds
        for name, each in listed(cluster, kind, release).items()
    }


def admit(cluster, template):
    """The profile is enforced on pods alone, so ask for the pod that a controller would."""
    pod = template | {"metadata": template["metadata"] | {"name": "trial"}}
    return cluster.post(f"{CORE}/pods", params={"dryRun": "All"}, json=pod)


def assert_admitted(cluster, release, components):
    found = templates(cluster, release)
    assert set(found) == set(components)
    for template in found.values():
        answer = admit(cluster, template)
        assert answer.status_code == 201, answer.text


def test_install_upgrade_roll_back_and_reinstall_keep_the_passwords(cluster):
    def state():
        pods = templates(cluster, "reconiq")
        (job,) = cluster.get(f"{BATCH}/jobs").json()["items"]
        return {pods[name]["spec"]["containers"][0]["image"] for name in [*ROLES, "migrate"]}, job[
            "metadata"
        ]["uid"]

    def volumes():
        claims = listed(cluster, f"{CORE}/persistentvolumeclaims", "reconiq")
        return {
            name: each["metadata"]["uid"]
            for name, each in claims.items()
            if "deletionTimestamp" not in each["metadata"]
        }

    cluster.helm("install", "reconiq", CHART)
    assert_admitted(cluster, "reconiq", [*ROLES, "migrate", "postgresql", "redis"])
    lax = copy.deepcopy(templates(cluster, "reconiq")["web"])
    del lax["spec"]["containers"][0]["securityContext"]["capabilities"]
    assert "restricted" in admit(cluster, lax).json()["message"]
    installed, claims, secret = state(), volumes(), cluster.get(SECRET).json()
    assert installed[0] == {"reconiq:0.1.0"} and set(claims) == {"spool", "models", "postgresql"}
    assert len(set(secret["data"].values())) == 6

    cluster.helm(
        "upgrade", "reconiq", CHART, values=[{"image": {"tag": "next"}, "roles": {"web": {"replicas": 2}}}]
    )
    upgraded = state()
    assert upgraded[0] == {"reconiq:next"} and upgraded[1] != installed[1]
    assert list(listed(cluster, "/apis/policy/v1/poddisruptionbudgets", "reconiq")) == ["web"]
    assert cluster.get(SECRET).json() == secret

    secret["data"]["http-tokens"] = secret["data"]["metrics-token"]  # revokes the login token
    secret = cluster.put(SECRET, json=secret).raise_for_status().json()
    cluster.helm("rollback", "reconiq", "1")
    assert state()[0] == installed[0]
    assert not listed(cluster, "/apis/policy/v1/poddisruptionbudgets", "reconiq")
    assert cluster.get(SECRET).json() == secret

    cluster.helm("uninstall", "reconiq")
    assert not templates(cluster, "reconiq")
    cluster.helm("install", "reconiq", CHART)
    assert cluster.get(SECRET).json() == secret and volumes() == claims
    cluster.helm("uninstall", "reconiq")


def test_every_option_at_once_is_valid_and_admitted(cluster):
    define(cluster, "monitoring.coreos.com", "v1", "ServiceMonitor")
    define(cluster, "monitoring.coreos.com", "v1", "PrometheusRule")
    rest = {
        "image": {"pullSecrets": ["registry"]},
        "tls": {"clientCertificates": True},
        "dicom": {"allow": ["PACS@10.0.0.5", "10.1.0.0/16", "A:B@fd00::5"], "tls": {"secret": "dicom"}},
        "secretSettings": {"drift.webhook_url": {"name": "alerts", "key": "url"}},
        "extraSecrets": ["pacs.authority"],
        "keda": {"enabled": True, "prometheus": "http://prometheus:9090"},
        "training": {
            "enabled": True,
            "dataClaim": "scans",
            "arguments": ["detectability", "/data", "--seed", 1],
        },
        "ingress": {
            "host": "reconiq.example.org",
            "className": "internal",
            "tlsSecret": "site",
            "annotations": {"nginx.ingress.kubernetes.io/ssl-passthrough": "true"},
        },
    }
    values = [PRODUCTION, GPU, rest]
    cluster.helm("install", "full", CHART, values=values)
    assert_admitted(cluster, "full", [*ROLES, "migrate", "train"])
    scalers = listed(cluster, "/apis/autoscaling/v2/horizontalpodautoscalers", "full")
    assert set(scalers) == set(FAMILIES)
    assert list(listed(cluster, "/apis/keda.sh/v1alpha1/scaledobjects", "full")) == ["worker"]
    assert set(listed(cluster, "/apis/policy/v1/poddisruptionbudgets", "full")) == set(ROLES)

    # An upgrade migrates again, but neither trains again nor undoes what an autoscaler chose.
    before, scale = listed(cluster, f"{BATCH}/jobs", "full"), f"{APPS}/deployments/full-reconiq-worker/scale"
    cluster.put(scale, json=cluster.get(scale).json() | {"spec": {"replicas": 5}}).raise_for_status()
    cluster.helm("upgrade", "full", CHART, values=values)
    after = listed(cluster, f"{BATCH}/jobs", "full")
    assert [name for name in after if after[name]["metadata"]["uid"] != before[name]["metadata"]["uid"]] == [
        "migrate"
    ]
    assert cluster.get(scale).json()["spec"]["replicas"] == 5
    cluster.helm("uninstall", "full")


def test_the_ingress_calls_the_web_pods_by_the_scheme_of_their_probes(cluster):
    def schemes(values):
        cluster.helm("upgrade", "--install", "open", CHART, values=[values])
        service = listed(cluster, f"{CORE}/services", "open")["web"]
        ingress = listed(cluster, "/apis/networking.k8s.io/v1/ingresses", "open")["web"]
        notes = service["metadata"].get("annotations", {}) | ingress["metadata"].get("annotations", {})
        (container,) = templates(cluster, "open")["web"]["spec"]["containers"]
        return [
            container["readinessProbe"]["httpGet"]["scheme"],
            service["spec"]["ports"][0]["appProtocol"],
            notes.get("nginx.ingress.kubernetes.io/backend-protocol"),
            notes.get("traefik.ingress.kubernetes.io/service.serversscheme"),
            notes.get("nginx.org/ssl-services") == service["metadata"]["name"],
            notes.get("route.openshift.io/termination"),
        ]

    ingress, tls = {"host": "reconiq.example.org"}, {"secret": "tls"}
    assert schemes({"ingress": ingress, "tls": tls}) == [
        "HTTPS",
        "https",
        "HTTPS",
        "https",
        True,
        "reencrypt",
    ]
    own = ingress | {"annotations": {"route.openshift.io/termination": "passthrough"}}
    assert schemes({"ingress": own, "tls": tls})[-1] == "passthrough"
    assert schemes({"ingress": ingress}) == ["HTTP", "http", None, None, False, None]
    cluster.helm("uninstall", "open")


def refuse_a_second_autoscaler(cluster):
    """Have the API server do as KEDA's webhook does: refuse a ScaledObject whose target has an autoscaler."""
    rule = {
        "apiGroups": ["keda.sh"],
        "apiVersions": ["*"],
        "resources": ["*"],
        "operations": ["CREATE", "UPDATE"],
    }
    policy = {
        "paramKind": {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"},
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [
            {
                "expression": "params == null || params.spec.scaleTargetRef.name != object.spec.scaleTargetRef.name",
                "message": "already managed by the hpa",
            }
        ],
    }
    binding = {
        "policyName": "keda",
        "validationActions": ["Deny"],
        "paramRef": {"selector": {}, "parameterNotFoundAction": "Allow"},
    }
    for kind, spec in {"policies": policy, "policybindings": binding}.items():
        path = f"/apis/admissionregistration.k8s.io/v1/validatingadmission{kind}"
        cluster.post(path, json={"metadata": {"name": "keda"}, "spec": spec}).raise_for_status()


def test_keda_can_be_turned_on_and_off_while_workers_scale_on_their_cpu(cluster):
    scaled_objects = "/apis/keda.sh/v1alpha1/namespaces/imaging/scaledobjects"

    def scalers():
        paths = {"cpu": "/apis/autoscaling/v2/horizontalpodautoscalers", "keda": scaled_objects}
        return [name for name, path in paths.items() if listed(cluster, path, "scaled")]

    def is_refused():
        trial = {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": "trial"}}
        trial["spec"] = {"scaleTargetRef": {"name": "scaled-reconiq-worker"}}
        return "already managed" in cluster.post(scaled_objects, params={"dryRun": "All"}, json=trial).text

    cpu = {"roles": {"worker": {"autoscaling": {"enabled": True}}}}
    keda = cpu | {"keda": {"enabled": True, "prometheus": "http://prometheus:9090"}}
    refuse_a_second_autoscaler(cluster)
    cluster.helm("install", "scaled", CHART, values=[cpu])
    eventually(is_refused)
    cluster.helm("upgrade", "scaled", CHART, values=[keda])
    assert scalers() == ["keda"]
    cluster.helm("upgrade", "scaled", CHART, values=[cpu])
    assert scalers() == ["cpu"] and eventually(is_refused)
    cluster.helm("rollback", "scaled", "2")
    assert scalers() == ["keda"]
    cluster.helm("uninstall", "scaled")
