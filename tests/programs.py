"""The outside programs and the sockets that tests use."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

RECONIQ = str(Path(sys.executable).with_name("reconiq"))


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
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def reconiq(*arguments, **options):
    return subprocess.run([RECONIQ, *map(str, arguments)], capture_output=True, text=True, **options)
