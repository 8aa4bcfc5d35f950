"""`reconiq serve` on one machine, as an administrator runs it."""

import contextlib
import csv
import io
import json
import mmap
import os
import platform
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import grpc
import numpy as np
import psutil
import pytest
from PIL import Image
from pydicom import uid

import reconiq
from benchmarks import crashes
from reconiq.catalogue import CATALOGUE
from reconiq.database.engine import Database
from reconiq.families import FAMILIES
from reconiq.fleet.query import Query
from reconiq.fleet.store import ResultStore
from reconiq.rpc.client import PATCHES_PER_REQUEST, Client
from reconiq.rpc.pixels import pixels_to_proto
from reconiq.v1 import results_pb2, results_pb2_grpc, services_pb2, services_pb2_grpc
from tests import programs
from tests.node.nodes import Node
from tests.pacs.sending import images, send
from tests.servers import eventually

PLANTED = {"PatientName": "Zzyzx^Quillon", "PatientID": "MRN8675309", "AccessionNumber": "ACC5551234"}
SECRETS = ["zzyzx", "quillon", "mrn8675309", "acc5551234"]
STATION = "=1+1<b>CT</b>"


def saved(objects, folder):
    folder.mkdir(parents=True)
    for number, each in enumerate(objects):
        each.save_as(folder / f"{number}.dcm", enforce_file_format=True)
    return folder


def results(node, *options):
    done = programs.reconiq("results", "--data-dir", node.data_dir, *options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """A node that has been sent a study in two associations, and has had another backfilled beside it."""
    folder = tmp_path_factory.mktemp("day")
    tags = PLANTED | {"StationName": STATION, "SeriesDescription": "Thorax Zzyzx MRN8675309"}
    chest, old = images(4, pixels=256, **tags), images(4, pixels=256, seed=1, **tags)
    others = images(1, SOPClassUID=uid.XRayRadiationDoseSRStorage, **tags)
    others += images(1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **tags)
    others += images(1, SeriesInstanceUID="1.2.3", **tags)
    others[-1].PixelData = b"Zzyzx^Quillon "
    with Node(folder, settings={"log_level": "debug", "worker.attempts": 1}) as node:
        assert send(node.dicom_port, chest[:2] + others) + send(node.dicom_port, chest[2:]) == [0] * 7
        node.sent, node.export = (
            saved(chest, folder / "sent"),
            saved(old, folder / "Zzyzx_Quillon_MRN8675309"),
        )
        (node.export / "viewer.txt").write_text("not an image")
        node.ingested = programs.reconiq("ingest", node.export, "--data-dir", node.data_dir)
        eventually(
            lambda: node.metric("reconiq_series") == node.metric("reconiq_series", state="quarantined")
        )
        node.reports = {
            each["series_uid"]: each for each in map(json.loads, results(node, "--json").splitlines())
        }
        node.chest = node.reports[chest[0].SeriesInstanceUID]
        yield node


def test_every_series_ends_as_a_result_and_the_rest_is_counted(day):
    outcomes = sorted((each["status"], each["origin"]) for each in day.reports.values())
    assert outcomes == [
        ("failed", "received"),
        ("scored", "backfill"),
        ("scored", "received"),
        ("skipped", "received"),
    ]
    assert (
        day.metric("reconiq_dropped_objects_total") == 1
        and day.metric("reconiq_series", state="quarantined") == 1
    )
    assert day.ingested.returncode == 0 and day.ingested.stdout.startswith("1 scored, 0 skipped, 0 failed")
    kept = {
        key: day.chest[key] for key in ("source", "slices", "scanner", "kernel", "ctdivol_mgy", "software")
    }
    assert list(kept.values()) == [None, 4, STATION, "B30f", 8.5, "4.2"]


def test_the_numbers_are_the_same_by_every_route(day):
    (local,) = reconiq.score(day.sent)
    with Client(day.grpc_address) as client:
        (remote,) = reconiq.score(day.sent, scorer=client)
    assert "dprime" in local.measures
    assert day.chest["measures"] == local.to_json()["measures"] == remote.to_json()["measures"]


def test_a_small_picture_of_the_series_is_kept(day):
    answer = day.get(f"/results/{day.chest['id']}/image.jpg")
    assert Image.open(io.BytesIO(answer.content)).get_format_mimetype() == answer.headers["content-type"]
    assert len(answer.content) < 100_000


def test_results_by_grpc(day):
    with grpc.insecure_channel(day.grpc_address) as channel:
        stub, request = results_pb2_grpc.ResultsServiceStub(channel), results_pb2.ListResultsRequest
        filters = {"accession_number": PLANTED["AccessionNumber"], "status": "scored", "page_size": 1}
        first = stub.ListResults(request(**filters))
        second = stub.ListResults(request(page_token=first.next_page_token, **filters))
        assert {page.results[0].origin for page in (first, second)} == {"received", "backfill"}
        assert second.next_page_token == 0
        result = stub.GetResult(results_pb2.GetResultRequest(id=day.chest["id"]))
        values = {measure.name: measure.value for measure in result.report.measures}
        assert values["dprime"] == day.chest["measures"]["dprime"]["value"] and result.report.evidence.curves
        with pytest.raises(grpc.RpcError, match="year first"):
            stub.ListResults(request(since="3/4/2026"))


def test_a_formula_in_a_station_name_stays_text_in_csv(day):
    (row,) = csv.DictReader(io.StringIO(results(day, "--csv", "--series-uid", day.chest["series_uid"])))
    assert (
        row["scanner"] == f"'{STATION}" and float(row["dprime"]) == day.chest["measures"]["dprime"]["value"]
    )


def test_planted_identifiers_are_nowhere_but_inside_the_spooled_images(day):
    pages = [
        "/",
        "/metrics",
        "/results",
        "/results.csv",
        *(f"/results/{r['id']}" for r in day.reports.values()),
    ]
    places = {page: day.get(page).raise_for_status().text for page in pages}
    places |= {"log": day.log.read_text(), "table": results(day), "json": json.dumps(day.reports)}
    for path in day.data_dir.rglob("*"):
        inside = path.read_bytes().decode("latin-1") if path.is_file() and path.suffix != ".dcm" else ""
        places[path.name] = str(path) + inside
    assert "Thorax [removed]" in places["table"] and STATION in places["table"] and "reconiq.db" in places
    assert [(place, word) for place, text in places.items() for word in SECRETS if word in text.lower()] == []
    assert not any(STATION in places[page] for page in pages if page not in ("/metrics", "/results.csv"))


def test_a_stop_is_clean_and_a_stalled_peer_does_not_prevent_it(day):
    with socket.create_connection(("127.0.0.1", day.dicom_port)):
        assert day.stop() == 0
    assert "Traceback" not in day.log.read_text()


def test_a_stop_signal_that_lands_on_another_thread_is_obeyed(tmp_path):
    with Node(tmp_path, "gateway") as node:
        eventually(lambda: '"ready"' in node.log.read_text())
        others = [thread.id for thread in psutil.Process(node.process.pid).threads()[1:]]
        os.kill(others[0], signal.SIGTERM)  # Linux offers it to the thread named first
        assert node.process.wait(60) == 0


def test_no_acknowledged_image_is_lost_to_kill_9(tmp_path):
    (outcome,) = crashes.run(tmp_path, kills=2)
    assert outcome["acknowledged_images"] > 0 and outcome["unaccounted_series"] == []
    assert outcome["quarantined"] == {}


def test_a_full_disk_refuses_images_loses_none_and_recovers(tmp_path):
    """The node has a disk of 8 MB to itself, with no reserve, so that the database runs out too."""
    unshare = [programs.program("unshare"), "--mount", "--map-root-user"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("mount namespaces are not allowed here")
    (disk := tmp_path / "node").mkdir()
    prefix = [*unshare, "sh", "-c", 'mount -t tmpfs -o size=8m none "$0" && exec "$@"', disk]
    with Node(tmp_path, "gateway", "worker", settings={"spool.reserve_mib": 0}, prefix=prefix) as node:
        inside = Path(f"/proc/{node.process.pid}/root{disk}")
        (inside / "ballast").write_bytes(bytes(4 << 20))
        chest = images(40, pixels=256)
        statuses = send(node.dicom_port, chest)
        assert set(statuses) == {0, 0xA700}
        with contextlib.suppress(OSError), (inside / "crumbs").open("wb", 0) as crumbs:
            while crumbs.write(bytes(4096)):
                pass
        assert send(node.dicom_port, chest[-1:]) == [0xA700]
        eventually(lambda: "disk is full" in node.log.read_text())
        (inside / "ballast").unlink()
        # The gauge must be there to be zero, and it is absent while the database cannot be written to.
        eventually(
            lambda: "reconiq_backlog_series 0.0" in node.get("/metrics").text, explain=node.log.read_text
        )
        eventually(lambda: node.metric("reconiq_series") == 0, explain=node.log.read_text)
        for name in ("reconiq.db", "reconiq.db-wal"):
            shutil.copy(inside / name, tmp_path)
    (result,) = ResultStore(Database(tmp_path / "reconiq.db")).find(Query())
    assert result.report.status == "scored" and result.report.slices >= statuses.count(0)


@pytest.mark.parametrize(
    ("role", "variable"), [("gateway", "DICOM"), ("web", "HTTP"), ("perceptual", "GRPC")]
)
def test_it_does_not_start_open_to_the_network(tmp_path, role, variable):
    environment = os.environ | {f"RECONIQ_{variable}_HOST": "192.0.2.1"}
    done = programs.reconiq(
        "serve", "--role", role, "--data-dir", tmp_path / "data", env=environment, timeout=200
    )
    assert done.returncode == 1 and "open to anyone" in done.stderr and not (tmp_path / "data").exists()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_scoring_role_loads_nothing_of_the_fleet_or_of_another_family(tmp_path, family):
    with Node(tmp_path, family, prefix=[sys.executable, "-v"]) as node:
        assert node.metric("reconiq_model_info") == len(FAMILIES[family].bundles)
        assert node.get("/healthz").is_success and node.stop() == 0
    loaded = set(re.findall(r"^import '([\w.]+)'", node.log.read_text(), re.MULTILINE))
    assert "grpc" in loaded and not loaded & {"sqlalchemy", "fastapi", "pynetdicom", "highdicom", "redis"}
    of_any_family = {module for name in FAMILIES for module in modules_of(name)}
    assert loaded & of_any_family == modules_of(family)


def modules_of(name):
    """The modules that the registry and the catalogue name for a family."""
    family = FAMILIES[name]
    places = [*family.bundles.values(), *([family.service.servicer] if family.service else [])]
    places += [each.function for entry in CATALOGUE for each in entry.methods.values() if each.family == name]
    return {place.partition(":")[0] for place in places}


def test_reading_the_settings_imports_no_heavy_library():
    code = "import sys, reconiq.node.settings; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "reconiq.families" in loaded and not loaded & {"numpy", "grpc", "onnxruntime", "sqlalchemy"}


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it concerns only glibc's allocator")
def test_requests_of_the_clients_size_reuse_memory(tmp_path):
    patches = np.zeros((PATCHES_PER_REQUEST, 32, 32), np.float32)
    request = services_pb2.ScorePatchesRequest(patches=pixels_to_proto(patches))

    def page_faults_per_call(tunables):
        environment = os.environ | {"GLIBC_TUNABLES": tunables}
        with (
            Node(tmp_path, "detectability", environment=environment) as node,
            grpc.insecure_channel(node.grpc_address) as channel,
        ):
            counts = []
            for _ in range(24):
                services_pb2_grpc.DetectabilityServiceStub(channel).ScorePatches(request)
                status = Path(f"/proc/{node.process.pid}/stat").read_text()
                counts.append(int(status.rpartition(")")[2].split()[7]))  # minflt, in proc(5)
        return np.median(np.diff(counts[8:]))  # the first calls grow the heap

    # With its threshold fixed at the default, glibc maps fresh pages for every copy of a message.
    never_reused = page_faults_per_call("glibc.malloc.mmap_threshold=131072")
    assert page_faults_per_call("") < patches.nbytes / mmap.PAGESIZE < never_reused
