"""Whole series through a server: `python -m benchmarks.serving.series remote [FOLDER ...]`, or `... cores`.

`remote` times each series over gRPC and in process. Without folders it takes synthetic CT and MR.
`real DATA` does the same for some of the public scans in that folder.
`cores` counts the series that one server scores in a second, on one core and on two.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import grpc

import reconiq
from benchmarks.reading import write_form
from benchmarks.serving import servers
from reconiq.demo.head import head_volume
from reconiq.families import FAMILIES
from reconiq.reading import read_volume
from reconiq.report import Report
from reconiq.rpc.client import Client
from reconiq.rpc.volumes import volume_chunks
from reconiq.synthetic.dicom import write_series
from reconiq.v1 import report_pb2
from reconiq.volume import Acquisition

_CALLERS = 4
REAL = {
    "ct/chest/lidc-0001": "CT chest, GE, JPEG-LS",
    "ct/chest/lidc-0002": "CT chest, GE, uncompressed",
    "ct/abdomen": "CT abdomen, Siemens",
    "ct/head": "CT head, GE",
    "mr/brain/patient01-t1.nii.gz": "MR brain, gzipped NIfTI",
    "mr/dicom/philips-t1": "MR T1, Philips",
    "mr/acr/siemens-sola-enhanced": "MR phantom, Siemens, one enhanced file",
}
SLICES = (12, 300)  # of each series that is counted on one core and on two


def remote(sources: Mapping[str, Path] | None = None, rounds: int = 7) -> Iterator[dict[str, Any]]:
    """The median seconds of `reconiq.score` on each source, here and on a server. The reports must be equal."""
    with tempfile.TemporaryDirectory() as scratch:
        named = sources or _synthetic(Path(scratch))
        with servers.reconiq(Path(scratch), *FAMILIES) as server, _client(server) as client:
            for name, source in named.items():
                reports = _reports(source, None)
                assert _reports(source, client) == reports, name
                runs = [[_seconds(source, scorer) for scorer in (None, client)] for _ in range(rounds)]
                here_s, there_s = map(statistics.median, zip(*runs, strict=True))
                yield {
                    "work": name,
                    "slices": sum(report.slices for report in reports),
                    "in_process_s": round(here_s, 4),
                    "grpc_s": round(there_s, 4),
                    "ratio": round(there_s / here_s, 2),
                }


def real(data: Path) -> Iterator[dict[str, Any]]:
    return remote({name: data / path for path, name in REAL.items()})


def by_cores(slices: int, seconds: float = 2, rounds: int = 3) -> dict[str, Any]:
    """Series a second through a server that may use one core, and one that may use two.

    The callers are held to the server's cores, or one core would have help that two do not. Their uploads
    are made beforehand, so that they take as little as they can.
    """
    allowed = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        volume = read_volume(write_form("uncompressed", slices, Path(scratch) / "series"))
        upload = [chunk.SerializeToString() for chunk in volume_chunks(volume)]
        os.sync()
        setups = []
        for cores in allowed[:1], allowed[:2]:
            with _held_to(cores):
                server = stack.enter_context(servers.reconiq(Path(scratch), *FAMILIES))
                _client(server).close()
                _rate(server, upload, seconds)  # lets the server start its workers
            setups.append((cores, server))
        rates: list[list[float]] = [[], []]
        for _ in range(rounds):
            for own, (cores, server) in zip(rates, setups, strict=True):
                with _held_to(cores):
                    own.append(_rate(server, upload, seconds))
        one, two = map(statistics.median, rates)
        return {
            "slices": slices,
            "one_core_per_s": round(one, 2),
            "two_cores_per_s": round(two, 2),
            "ratio": round(two / one, 2),
            "memory_mb": [round(server.memory_mb()) for _, server in setups],
        }


def _synthetic(folder: Path) -> dict[str, Path]:
    write_series(head_volume(slices=176, noise=0.03, seed=0, acquisition=Acquisition()), folder / "mr")
    named = {
        "Synthetic CT": write_form("uncompressed", 300, folder / "ct"),
        "Synthetic CT, JPEG-LS": write_form("jpeg-ls", 300, folder / "jpeg-ls"),
        "Synthetic MR": folder / "mr",
    }
    os.sync()  # otherwise the first runs would be slowed by these files being written to disk
    return named


def _client(server: servers.Server) -> Client:
    """A client of the server, once that answers."""
    while "ready" not in server.log.read_text():
        server.require_alive()
        time.sleep(0.05)
    return Client(f"127.0.0.1:{server.port}")


def _reports(source: Path, scorer: Client | None) -> list[Report]:
    """A NIfTI states no modality, and is taken for MR."""
    return reconiq.score(source, modality="MR" if ".nii" in source.name else None, scorer=scorer)


def _seconds(source: Path, scorer: Client | None) -> float:
    start = time.perf_counter()
    _reports(source, scorer)
    return time.perf_counter() - start


def _rate(server: servers.Server, upload: list[bytes], seconds: float) -> float:
    """Several callers share one connection, and each sends the series again as soon as it has its report."""
    options = [("grpc.enable_retries", 0), ("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(f"127.0.0.1:{server.port}", options) as channel:
        call, start = channel.stream_unary("/reconiq.v1.ScoringService/ScoreVolume"), time.perf_counter()

        def caller(_: int) -> int:
            done = 0
            while time.perf_counter() - start < seconds:
                measures = report_pb2.Report.FromString(call(iter(upload))).measures
                assert {"dprime", "perceptual"} <= {each.name for each in measures}
                done += 1
            return done

        with ThreadPoolExecutor(_CALLERS) as pool:
            return sum(pool.map(caller, range(_CALLERS))) / (time.perf_counter() - start)


@contextmanager
def _held_to(cores: list[int]) -> Iterator[None]:
    """Hold every thread of this process, and the processes that it starts, to these cores."""
    before = os.sched_getaffinity(0)

    def hold(chosen: Any) -> None:
        for thread in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), chosen)

    hold(cores)
    try:
        yield
    finally:
        hold(before)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("figure", choices=["remote", "real", "cores"])
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--slices", type=int, nargs="+", default=SLICES, help="of each series, for `cores`")
    arguments = parser.parse_args()
    if arguments.figure == "real" and len(arguments.folders) != 1:
        parser.error("give the one folder that holds the public scans")
    rows = {
        "remote": lambda: remote({str(each): each for each in arguments.folders}),
        "real": lambda: real(arguments.folders[0]),
        "cores": lambda: map(by_cores, arguments.slices),
    }
    for row in rows[arguments.figure]():
        print(json.dumps(row), flush=True)
