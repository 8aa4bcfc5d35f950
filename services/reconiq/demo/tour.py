"""Running a node, and feeding it the simulated fleet as a PACS would."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from datetime import datetime
from heapq import merge
from pathlib import Path
from typing import Any

from pydicom.uid import CTImageStorage, MRImageStorage, XRayRadiationDoseSRStorage

from reconiq.database.engine import Database
from reconiq.demo.dose import objects_of
from reconiq.demo.fleet import Scanner
from reconiq.demo.phantoms import WaterScans
from reconiq.errors import Unavailable
from reconiq.fleet.catalog import Scanners
from reconiq.node import process
from reconiq.node.settings import Settings
from reconiq.pacs.backlog import Backlog
from reconiq.pacs.peer import Peer

_STALLED_S = 120


def demo_settings(data_dir: Path) -> Settings:
    """Settings that ignore RECONIQ_* variables, so that synthetic scans never reach a real database or PACS."""
    any_port = {listener: {"port": 0} for listener in ("dicom", "grpc", "http")}
    brisk = {"quiet_seconds": 1, "spool": {"retention_hours": 5 / 3600}}
    return Settings.model_validate({"data_dir": data_dir} | any_port | brisk)


@contextmanager
def running_node(settings: Settings) -> Iterator[dict[str, str]]:
    """Run a node on a thread for the length of the block, and yield the address of each listener."""
    stop, ready = threading.Event(), Future[dict[str, str]]()
    with ThreadPoolExecutor(1, "node") as thread:
        node = thread.submit(process.run, settings, stop, ready.set_result)
        try:
            either: list[Future[Any]] = [node, ready]
            wait(either, return_when=FIRST_COMPLETED)
            if node.done():
                node.result()
            yield ready.result()
        finally:
            stop.set()


def feed(
    fleet: Sequence[Scanner | WaterScans], address: str, database: Database, progress: Callable[[int], object]
) -> None:
    """Send every exam in the order of scanning, and wait for the results. `progress` gets the count so far."""

    def scored() -> int:
        count = sum(scanner.result_count for scanner in Scanners(database).all())
        progress(count)
        return count

    end = datetime.now()
    scans = merge(
        *(scanner.scans(end) for scanner in fleet), key=lambda scan: scan.acquisition.acquired_at or ""
    )
    call = Peer.parse(address).association(
        [CTImageStorage, MRImageStorage, XRayRadiationDoseSRStorage],
        calling_title="DEMO",
        timeout_s=_STALLED_S,
    )
    with call as association:
        for number, scan in enumerate(scans, 1):
            for image in objects_of(scan, number):
                if (status := association.send_c_store(image)).get("Status") != 0:
                    raise Unavailable(
                        f"the node did not take an object: {status.get('ErrorComment', 'no answer')}"
                    )
            scored()

    count, moved_at = 0, time.monotonic()
    while count < sum(scanner.exams for scanner in fleet):
        if failures := Backlog(database).quarantined():
            raise Unavailable(f"a synthetic series could not be scored: {failures[0].reason}")
        if time.monotonic() - moved_at > _STALLED_S:
            raise Unavailable(f"the node stopped scoring after {count} series")
        time.sleep(0.1)
        if (latest := scored()) > count:
            count, moved_at = latest, time.monotonic()
