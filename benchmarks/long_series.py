"""Send a node time series, a series of very many stacks, and reports that the PACS refuses, at two sizes.

    python -m benchmarks.long_series [CASE ...]

Each case has a node of its own, and fails if that passes the caps on memory and time, or gives the wrong number of
results or reports. Meanwhile another sender keeps storing one image, and its longest wait is recorded.
"""

import json
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
from pydicom import uid
from pynetdicom import AE, evt

from reconiq.database.engine import Database
from reconiq.fleet.query import Query
from reconiq.fleet.store import ResultStore
from reconiq.pacs.series import MOST_STACKS
from reconiq.synthetic.dicom import datasets
from reconiq.volume import Modality, Spacing, Units, Volume
from tests.node.nodes import Node
from tests.pacs.sending import associated, images
from tests.programs import free_port
from tests.reading.forms import item, phantom
from tests.servers import eventually

MEMORY_CAP_MB, TIME_CAP_S = 1024, 600
STUDY = "1.2.3"


def head(slices, **tags):
    volume = Volume(
        phantom(slices) + 1012, 40, 48, Modality.MR, Units.ARBITRARY, Spacing(3, 3, 3), thickness_mm=3
    )
    return list(datasets(volume, StudyInstanceUID=STUDY, **tags))


def repeated(image, count, keyword):
    """The image again and again, under new UIDs and with a rising value of one tag."""
    for number in range(1, count + 1):
        image.SOPInstanceUID = uid.generate_uid()
        setattr(image, keyword, number)
        yield image


def multi_frame(slices, volumes):
    whole = (stack := head(slices))[0]
    whole.SOPClassUID = whole.file_meta.MediaStorageSOPClassUID = uid.EnhancedMRImageStorage
    places = [item(ImagePositionPatient=each.ImagePositionPatient) for each in stack]
    whole.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=place, FrameContentSequence=item(TemporalPositionIndex=number + 1))[0]
        for number in range(volumes)
        for place in places
    ]
    whole.NumberOfFrames, whole.PixelData = (
        slices * volumes,
        b"".join(each.PixelData for each in stack) * volumes,
    )
    return whole


def fmri(volumes):
    """One enhanced file of 30 slices for each volume."""
    whole = multi_frame(30, 1)
    for frame in whole.PerFrameFunctionalGroupsSequence:
        del frame.FrameContentSequence
    return repeated(whole, volumes, "AcquisitionNumber"), 1


def one_file(frames):
    return [multi_frame(40, frames // 40)], 1


def stacks(count):
    """Each has its own echo number, so they are no time series."""
    return repeated(head(1)[0], count, "EchoNumbers"), MOST_STACKS


def refused(series):
    return (image for _ in range(series) for image in head(4)), series


CASES = {
    "fmri": (fmri, (200, 2000)),
    "one_file": (one_file, (1600, 16_000)),
    "stacks": (stacks, (200, 2000)),
    "refused": (refused, (20, 200)),
}


def run(folder: Path, case: str, size: int) -> dict:
    objects, expected = CASES[case][0](size)
    port, accepting, reports, done = free_port(), threading.Event(), set(), threading.Event()

    def answer(event):
        if not accepting.is_set():
            return 0xA700
        reports.add(event.request.AffectedSOPInstanceUID)
        return 0

    def longest_wait_s():
        longest, [other] = 0.0, images(1, SOPClassUID=uid.SecondaryCaptureImageStorage)
        with associated(node.dicom_port, [(other.SOPClassUID, uid.ExplicitVRLittleEndian)]) as link:
            while not done.wait(0.2):
                sent = time.monotonic()
                assert link.send_c_store(other).Status == 0  # Counting it takes a commit.
                longest = max(longest, time.monotonic() - sent)
        return longest

    def until(condition):
        def is_met():
            assert peak_mb(node) < MEMORY_CAP_MB, "the node passed the cap on memory"
            return condition()

        eventually(is_met, start + TIME_CAP_S - time.monotonic(), node.log.read_text)

    settings = {
        "reports.destination": f"PACS@127.0.0.1:{port}",
        "spool.retention_hours": 0,
        "quiet_seconds": 5,
    }
    with ExitStack() as stack:
        (pacs := AE("PACS")).add_supported_context(uid.EnhancedSRStorage)
        pacs.start_server(("127.0.0.1", port), block=False, evt_handlers=[(evt.EVT_C_STORE, answer)])
        stack.callback(pacs.shutdown)
        node = stack.enter_context(Node(folder, settings=settings))
        store = ResultStore(stack.enter_context(closing(Database(node.data_dir / "reconiq.db"))))
        spool, start, idle_s = node.data_dir / "spool" / "v1", time.monotonic(), cpu_s(node)
        if case != "refused":
            accepting.set()
        classes = (uid.MRImageStorage, uid.EnhancedMRImageStorage)
        with associated(node.dicom_port, [(each, uid.ExplicitVRLittleEndian) for each in classes]) as link:
            assert all(link.send_c_store(each).Status == 0 for each in objects)
        waiting = stack.enter_context(ThreadPoolExecutor(1)).submit(longest_wait_s)
        stack.callback(done.set)
        until(lambda: not any(spool.glob("*/*.dcm")))
        held_kb = sum(path.stat().st_size for path in spool.glob("*/*")) / 1000 if case == "refused" else None
        accepting.set()
        until(lambda: len(reports) >= expected and not node.metric("reconiq_outbox_messages"))
        done.set()
        scored = [each for each in store.find(Query(study_uid=STUDY)) if each.report.status == "scored"]
        assert len(scored) == len(reports) == expected, (len(scored), len(reports))
        return {
            "results_and_reports": expected,
            "node_cpu_s": round(cpu_s(node) - idle_s, 1),
            "peak_mb": round(peak_mb(node)),
            "other_senders_longest_wait_s": round(waiting.result(), 2),
            "spool_while_refused_kb": held_kb,
        }


def cpu_s(node) -> float:
    return sum(psutil.Process(node.process.pid).cpu_times()[:2])


def peak_mb(node) -> float:
    return int(Path(f"/proc/{node.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        for size in CASES[name][1]:
            with tempfile.TemporaryDirectory() as scratch:
                print(json.dumps({"case": name, "size": size} | run(Path(scratch), name, size)), flush=True)
