"""A kubelet's part: start the chart's pods with the command, variables, mounts and probes that it renders."""

import re
import ssl
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx

from tests.deploy.chart import of_kind, pod_templates, selects
from tests.deploy.containers import Container, entrypoint
from tests.servers import listens


class Release:
    """`secrets` are those made outside the chart, as {name: {key: text}}."""

    def __init__(self, folder, objects, secrets=None):
        self.folder, templates = folder, pod_templates(objects)
        generated = {
            each["metadata"]["name"]: each["stringData"] for each in of_kind(objects, "Secret").values()
        }
        self.secrets = generated | (secrets or {})
        for claim in of_kind(objects, "PersistentVolumeClaim").values():
            (folder / claim["metadata"]["name"]).mkdir()
        services = of_kind(objects, "Service")
        del services["metrics"]
        for service in services.values():
            _check_forwarding(service["spec"], templates.values())
        self._hosts = [service["metadata"]["name"] for service in services.values()]
        self.pods = {component: self._pod(component, each["spec"]) for component, each in templates.items()}

    def _pod(self, name, spec):
        (container,) = spec["containers"]
        environment = {}

        def expand(text):
            return re.sub(r"\$\((\w+)\)", lambda found: environment.get(found[1], found[0]), text)

        for variable in container["env"]:
            source = variable.get("valueFrom", {}).get("secretKeyRef")
            value = self.secrets[source["name"]][source["key"]] if source else expand(variable["value"])
            environment[variable["name"]] = value
        volumes = {volume["name"]: self._volume(volume) for volume in spec.get("volumes", [])}
        pod = Container(
            self.folder,
            name,
            list(map(expand, container.get("command") or entrypoint(container["image"]))),
            environment=environment,
            mounts={
                mount["mountPath"]: (volumes[mount["name"]], mount.get("readOnly", False))
                for mount in container.get("volumeMounts", [])
            },
            hosts=self._hosts,
            user=spec["securityContext"]["runAsUser"],
            is_up=lambda: pod.passes("readinessProbe"),
        )
        pod.passes = lambda probe: _passes(container[probe], _ports(container), pod)
        return pod

    def _volume(self, volume):
        if claim := volume.get("persistentVolumeClaim"):
            return self.folder / claim["claimName"]
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        sources = volume.get("projected", {}).get("sources", [volume] if "secret" in volume else [])
        for source in (each["secret"] for each in sources):
            secret = self.secrets[source.get("name") or source["secretName"]]
            for item in source.get("items", [{"key": key, "path": key} for key in secret]):
                (folder / item["path"]).write_text(secret[item["key"]])
        return folder


def _ports(container):
    return {port["name"]: port["containerPort"] for port in container.get("ports", [])}


def _check_forwarding(service, templates):
    """Here a service's name leads straight to the pod, which is faithful only if their ports are the same."""
    (pod,) = [each for each in templates if selects({"matchLabels": service["selector"]}, each)]
    ports = _ports(pod["spec"]["containers"][0])
    assert all(ports[each["targetPort"]] == each["port"] for each in service["ports"])


def _passes(probe, ports, pod):
    """Like a kubelet, it has no token or certificate, and verifies none."""
    if "exec" in probe:
        return pod.run(*probe["exec"]["command"]).returncode == 0
    if "tcpSocket" in probe:
        return listens(ports[probe["tcpSocket"]["port"]])
    get = probe["httpGet"]
    url = f"{get['scheme'].lower()}://127.0.0.1:{ports[get['port']]}{get['path']}"
    with suppress(httpx.TransportError, ssl.SSLError):
        return listens(ports[get["port"]]) and httpx.get(url, verify=False, trust_env=False).is_success
    return False
