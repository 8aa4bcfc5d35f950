"""A real Kubernetes API server on loopback. It validates, admits and stores; no pod runs."""

import json
import secrets
import ssl
from contextlib import contextmanager, suppress

import httpx
import trustme

from tests.programs import free_port, program
from tests.servers import Process, eventually, listens


@contextmanager
def api_server(folder):
    """Yields an administrator's client, with its `kubeconfig`."""
    store, peer, port, token = free_port(), free_port(), free_port(), secrets.token_hex()
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := folder / "server.pem"
    )
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    url, store_url, peer_url = (
        f"https://127.0.0.1:{port}",
        f"http://127.0.0.1:{store}",
        f"http://127.0.0.1:{peer}",
    )
    etcd = [
        program("etcd"),
        f"--data-dir={folder / 'etcd'}",
        "--unsafe-no-fsync",
        f"--listen-peer-urls={peer_url}",
    ]
    etcd += [f"--listen-client-urls={store_url}", f"--advertise-client-urls={store_url}"]
    flags = {
        "etcd-servers": store_url,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": "10.96.0.0/24",
        "tls-cert-file": pem,
        "tls-private-key-file": pem,
        "token-auth-file": folder / "tokens.csv",
        "service-account-issuer": url,
        "service-account-key-file": pem,
        "service-account-signing-key-file": pem,
    }
    client = httpx.Client(
        base_url=url,
        headers={"authorization": f"Bearer {token}"},
        verify=ssl.create_default_context(cafile=ca),
        trust_env=False,
        timeout=60,
    )
    client.kubeconfig = folder / "kubeconfig"
    config = {
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": str(ca)}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    client.kubeconfig.write_text(json.dumps(config))

    def is_ready():
        with suppress(httpx.TransportError):
            return client.get("/readyz").is_success

    command = [program("kube-apiserver"), *(f"--{name}={value}" for name, value in flags.items())]
    with (
        client,
        Process(etcd, folder / "etcd.log", lambda: listens(store)),
        Process(command, folder / "api.log", is_ready),
    ):
        yield client


def define(client, group, version, kind):
    """A stand-in for an operator's resource. It checks no field."""
    plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [
            {"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
        ],
    }
    definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
    client.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=definition).raise_for_status()
    eventually(lambda: client.get(f"/apis/{group}/{version}/{plural}").is_success)
