"""Real PostgreSQL, Redis and S3 servers, on loopback and on free ports."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.programs import free_port, program

S3_KEYS = {"s3_access_key": "reconiq", "s3_secret_key": "a-secret-for-tests"}


def eventually(condition, seconds=120, explain=str):
    """A costly condition is tried less often, so that it leaves the processor to the work that it waits for."""
    deadline = (started := time.monotonic()) + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"the condition was never met {explain()}"
        time.sleep(min(0.5, max(0.05, 8 * (time.monotonic() - started))))
        started = time.monotonic()
    return found


class Process:
    """A program that may be killed and started again. Its output gathers in `log`."""

    stop_signal = signal.SIGKILL

    def __init__(self, command, log, is_up, **options):
        self.command, self.log, self._is_up, self._options = list(map(str, command)), log, is_up, options
        self.process = None

    def launch(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self._options)
        return self

    def wait_until_up(self):
        eventually(lambda: self.process.poll() is not None or self._is_up(), 240, self.log.read_text)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def start(self):
        return self.launch().wait_until_up()

    def kill(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def __enter__(self):
        try:
            return self.launch().wait_until_up() if self.process is None else self
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 5):
        return True
    return False


@contextmanager
def postgresql():
    """Yields the process, with its `url`. Killing it is a crash, from which it recovers at the next start."""
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()  # it refuses to run as root
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder}
        initialise = [
            program("initdb"),
            "-D",
            folder / "data",
            "-U",
            "reconiq",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "-N",
        ]
        subprocess.run(initialise, check=True, capture_output=True, **options)
        command = [program("postgres"), "-D", folder / "data", "-h", "127.0.0.1", "-p", port, "-k", ""]
        probe = [
            program("pg_isready"),
            "-q",
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-U",
            "reconiq",
            "-d",
            "postgres",
        ]
        server = Process(command, folder / "log", lambda: subprocess.run(probe).returncode == 0, **options)
        server.stop_signal = signal.SIGQUIT  # ends its children too, without a checkpoint
        server.url = f"postgresql://reconiq@127.0.0.1:{port}/postgres"
        with server:
            yield server


def redis_server(folder):
    port = free_port()
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder]
    server = Process(command, folder / "redis.log", lambda: listens(port))
    server.url = f"redis://127.0.0.1:{port}/0"
    return server


def s3_server(folder):
    """SeaweedFS. `settings` are those of a spool in its one bucket."""
    (home := folder / "s3").mkdir()
    keys = [{"accessKey": S3_KEYS["s3_access_key"], "secretKey": S3_KEYS["s3_secret_key"]}]
    identity = {"name": "reconiq", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (home / "users.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    command = [program("weed"), "server", f"-dir={home}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=512", "-volume.max=100"]
    command += ["-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-s3.config=users.json"]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    command += [f"-{name}={port}" for name, port in ports.items()]

    def is_up():
        """Writing a file through the filer also makes its bucket."""
        with suppress(httpx.HTTPError):
            url = f"http://127.0.0.1:{ports['filer.port']}/buckets/spool/up"
            return listens(ports["s3.port"]) and httpx.put(url, content=b"up", trust_env=False).is_success

    server = Process(command, folder / "s3.log", is_up, cwd=home)
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    server.settings = S3_KEYS | {"s3_url": "s3://spool/images", "s3_endpoint": endpoint}
    return server
