"""The outside programs and the sockets that tests use."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

RECONIQ = str(Path(sys.executable).with_name("reconiq"))
_FIRST_PORT = 12_000 + 2500 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw7")[2:]) % 8)
_PORTS = iter(range(_FIRST_PORT, _FIRST_PORT + 2500))


def program(name):
    """The path of a system program, never a Python script of the same name. Skips if it is missing."""
    folders = [
        *map(str, Path("/usr/lib/postgresql").glob("*/bin")),
        "/usr/bin",
        "/usr/sbin",
        "/usr/local/bin",
    ]
    path = shutil.which(name, path=os.pathsep.join([str(Path(sys.prefix) / "tools" / "bin"), *folders]))
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def free_port():
    """Never the same one twice, and below those that the kernel gives to outgoing connections."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("this test process has used all of its ports")


def reconiq(*arguments, **options):
    return subprocess.run([RECONIQ, *map(str, arguments)], capture_output=True, text=True, **options)
