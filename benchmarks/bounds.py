"""The largest inputs that the limits allow, through a fleet whose roles are held to the Helm chart's memory limits.

python -m benchmarks.bounds [CASE ...]

A role that passes its limit is killed, as Kubernetes would do, and a case fails if that happens or it runs out of time.
"""

import json
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import grpc
import numpy as np
import psutil
import pynetdicom
import yaml
from pydicom import uid

from benchmarks.sizing import start_fleet
from reconiq.reading.limits import MIB
from reconiq.rpc.client import Client
from reconiq.rpc.pixels import pixels_to_proto
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import datasets
from reconiq.v1 import services_pb2, volume_pb2
from reconiq.volume import Spacing
from tests.pacs.sending import associated
from tests.reading import large
from tests.servers import eventually

MOST_SECONDS = 300
_CHART = yaml.safe_load((Path(__file__).parents[1] / "helm/reconiq/values.yaml").read_text())
LIMITS_MIB = {
    role: int(values["resources"]["limits"]["memory"].removesuffix("Gi")) << 10
    for role, values in _CHART["roles"].items()
}
_CONTEXTS = [(each, uid.ExplicitVRLittleEndian) for each in (uid.CTImageStorage, uid.EnhancedMRImageStorage)]


class Enlarged:
    """The slices of a chest on a larger matrix, made as they are asked for."""

    def __init__(self, images, count, side):
        self._images, self._count = [cv2.resize(each, (side, side)).astype("i2") for each in images], count

    def __len__(self):
        return self._count

    def __getitem__(self, index):
        return self._images[index % len(self._images)]


def enlarged(count, side):
    chest = chest_volume(slices=2)
    pixel_mm = chest.spacing.row_mm * chest.rows / side
    fields = {"spacing": Spacing(2.5, pixel_mm, pixel_mm), "positions_mm": None, "labels": ()}
    return replace(chest, slices=Enlarged(chest.voxels(), count, side), rows=side, columns=side, **fields)


def stored(fleet, senders):
    """Each sender's series, by C-STORE and all at once. Returns the statuses, and waits for the results."""

    def done():
        return len(re.findall("series (?:stored|quarantined)", fleet["worker"].log.read_text()))

    def send(objects):
        with associated(fleet["gateway"].dicom_port, _CONTEXTS) as association:
            return max(association.send_c_store(each).Status for each in objects)

    before = done()
    with ThreadPoolExecutor(len(senders)) as pool:
        statuses = [*pool.map(send, senders)]
    eventually(lambda: done() >= before + statuses.count(0), MOST_SECONDS)
    assert "series quarantined" not in fleet["worker"].log.read_text()
    return f"{statuses.count(0)} of {len(statuses)} stored"


def files(makers, folder):
    paths = [folder / f"{number}.dcm" for number in range(len(makers))]
    for path, make in zip(paths, makers, strict=True):
        path.write_bytes(make())
    return partial(stored, senders=[[path] for path in paths])


def slices(count, side, _):
    return partial(stored, senders=[datasets(enlarged(count, side))])


def volumes(calls, count, side, _):
    volume = enlarged(count, side)

    def run(fleet):
        with Client(fleet["detectability"].grpc_address) as client, ThreadPoolExecutor(calls) as pool:
            reports = [*pool.map(client.score, [volume] * calls)]
        return f"{sum('dprime' in report.measures for report in reports)} of {calls} have d′"

    return run


def late_images(calls, _):
    """Requests of 1,024 images with a deadline of 2 s. Returns the server's CPU time after the last deadline."""
    image = (cv2.resize(chest_volume(slices=1).image(0), (176, 176)) / 8 + 130).clip(0, 255).astype("u1")
    request = services_pb2.ScoreImagesRequest(
        modality=volume_pb2.MODALITY_CT,
        rows=176,
        columns=176,
        images=pixels_to_proto(np.stack([image] * 1024)),
    ).SerializeToString()

    def run(fleet):
        server = psutil.Process(fleet["perceptual"].process.pid)
        with grpc.insecure_channel(fleet["perceptual"].grpc_address) as channel:
            method = channel.unary_unary("/reconiq.v1.PerceptualService/ScoreImages")
            codes = {each.code().name for each in [method.future(request, timeout=2) for _ in range(calls)]}
            before = sum(server.cpu_times()[:2])
            time.sleep(5)
            return f"{sorted(codes)}, then {sum(server.cpu_times()[:2]) - before:.2f} s of CPU"

    return run


def burst(method, message, calls, _):
    """One message of 30 MiB from each of many connections at once. Returns the statuses."""
    request = message(bytes(30 * MIB)).SerializeToString()

    def run(fleet):
        def send(_):
            options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_retries", 0)]
            with grpc.insecure_channel(fleet["detectability"].grpc_address, options) as channel:
                call = channel.stream_stream(f"/reconiq.v1.DetectabilityService/{method}")(iter([request]))
                with suppress(grpc.RpcError):
                    list(call)
                return call.code().name

        with ThreadPoolExecutor(calls) as pool:
            return str(dict(Counter(pool.map(send, range(calls)))))

    return run


def patches(data):
    return services_pb2.ScorePatchesRequest(
        patches=volume_pb2.Pixels(type=volume_pb2.PIXEL_TYPE_FLOAT32, data=data)
    )


CASES = {
    "headers": partial(files, [partial(make, 125 * MIB) for make in large.HEADERS.values()] * 2),
    "header-past-limit": partial(files, [partial(large.long_value, 1250 * MIB)]),
    "enhanced": partial(files, [partial(large.enhanced_mr, 16_000)] * 10),
    "4096": partial(slices, 120, 4096),
    "4096-at-once": partial(volumes, 4, 16, 4096),
    "2048-at-once": partial(volumes, 10, 32, 2048),
    "deadline": partial(late_images, 10),
    "messages": partial(late_images, 100),
    "1024-at-once": partial(volumes, 40, 32, 1024),
    "call-burst": partial(burst, "ScorePatches", patches, 200),
    "stream-burst": partial(burst, "StreamPatches", patches, 200),
    "upload-burst": partial(burst, "ScoreFiles", lambda data: volume_pb2.FileChunk(data=data), 200),
}


@contextmanager
def capped(fleet):
    """Yields each role's peak resident memory in MiB, with its worker processes. It is complete when the block ends."""
    folders = {role: Path(f"/proc/{fleet[role].process.pid}") for role in LIMITS_MIB}
    peaks, ended = {}, threading.Event()

    def look():
        for role, folder in folders.items():
            with suppress(OSError, TypeError, psutil.Error):  # It has already been killed.
                own = int(re.search(r"VmHWM:\s+(\d+)", (folder / "status").read_text())[1]) >> 10
                workers = psutil.Process(int(folder.name)).children()
                peaks[role] = max(
                    peaks.get(role, 0), own + (sum(each.memory_info().rss for each in workers) >> 20)
                )
            if peaks[role] > LIMITS_MIB[role]:
                fleet[role].process.kill()

    def watch():
        while not ended.wait(0.2):
            look()

    for folder in folders.values():
        (folder / "clear_refs").write_text("5")  # This resets the peak.
    threading.Thread(target=watch).start()
    try:
        yield peaks
    finally:
        ended.set()
        look()
        assert all(peaks[role] <= limit for role, limit in LIMITS_MIB.items()), peaks


def main(names):
    pynetdicom._config.STORE_SEND_CHUNKED_DATASET = True  # so that the sender does not parse the files
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        fleet = start_fleet(Path(scratch), stack)
        for name in names or CASES:
            run = CASES[name](Path(scratch))
            started = time.monotonic()
            with capped(fleet) as peaks:
                outcome = run(fleet)
            seconds = round(time.monotonic() - started, 1)
            print(
                json.dumps({"case": name, "outcome": outcome, "seconds": seconds, "peak_mib": peaks}),
                flush=True,
            )
            assert seconds < MOST_SECONDS


if __name__ == "__main__":
    main(sys.argv[1:])
