"""A real PACS. Orthanc listens on every address, so it and its test run where only loopback exists."""

import functools
import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.programs import free_port, program
from tests.servers import Process

DICOMWEB_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")


def isolated(test):
    """Run this test again by itself, in a network namespace of its own."""

    @functools.wraps(test)
    def run(**fixtures):
        if "RECONIQ_TEST_ISOLATED" in os.environ:
            return test(**fixtures)
        program("Orthanc")
        unshare = [program("unshare"), "--net", *(["--map-root-user"] if os.geteuid() else [])]
        if subprocess.run([*unshare, "true"], capture_output=True).returncode:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("network namespaces are not allowed here")
        shell = ["sh", "-c", f'{program("ip")} link set lo up && exec "$@"', "sh"]
        this = f"{sys.modules[test.__module__].__file__}::{test.__name__}"
        again = [sys.executable, "-m", "pytest", "-qrs", "--tb=short", "-p", "no:cacheprovider", this]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        done = subprocess.run(
            [*unshare, *shell, *again],
            env=environment | {"RECONIQ_TEST_ISOLATED": "1"},
            capture_output=True,
            text=True,
        )
        if done.returncode == 0 and "1 skipped" in done.stdout:
            pytest.skip(done.stdout)
        assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr
        return None

    return run


@contextmanager
def orthanc(folder, *, dicom_port, knows, lua="", **options):
    """Yields a client of its REST API. `knows` maps AE titles to ports on loopback."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "mark the test as @isolated"
    folder.mkdir()
    (folder / "routing.lua").write_text(lua)
    http_port = free_port()
    settings = {
        "StorageDirectory": str(folder / "storage"),
        "IndexDirectory": str(folder / "storage"),
        "DicomAet": "ORTHANC",
        "DicomPort": dicom_port,
        "HttpPort": http_port,
        "DicomModalities": {title: [title, "127.0.0.1", port] for title, port in knows.items()},
        "LuaScripts": [str(folder / "routing.lua")],
        "Plugins": [str(DICOMWEB_PLUGIN)],
        "SyncStorageArea": False,
    }
    (folder / "orthanc.json").write_text(json.dumps(settings | options))
    log, command = folder / "log", [program("Orthanc"), folder / "orthanc.json"]
    with (
        Process(command, log, lambda: "has started" in log.read_text()),
        httpx.Client(base_url=f"http://127.0.0.1:{http_port}", timeout=60, trust_env=False) as client,
    ):
        yield client
