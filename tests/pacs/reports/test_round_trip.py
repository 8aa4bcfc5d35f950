"""Orthanc routes all that it gets to reconiq, whose reports it therefore routes straight back."""

import io
import json
import subprocess
from contextlib import contextmanager

import highdicom as hd
import httpx
import pydicom
from prometheus_client.parser import text_string_to_metric_families
from pytest import approx

from tests.pacs.orthanc import eventually, isolated, orthanc
from tests.pacs.reports.judges import dumped, errors
from tests.programs import RECONIQ, free_port, reconiq

ROUTE_EVERYTHING = "function OnStoredInstance(id) SendToModality(id, 'RECONIQ') end"
STUDIES = {
    "1.2.3.1": (
        "ISO_IR 100",
        "Müller^Jürgen",
        ["ct/chest/lidc-0003", "ct/odd/scout", "ct/odd/dose-report.dcm"],
    ),
    "1.2.3.2": ("ISO_IR 192", "Wang^XiaoDong=王^小東", ["ct/odd/abdomen"]),
}


@contextmanager
def node(folder, dicom_port, pacs_port):
    settings = folder / "reconiq.toml"
    settings.write_text(f'[reports]\ndestination = "ORTHANC@127.0.0.1:{pacs_port}"\n')
    flags = ["--config", settings, "--data-dir", folder / "data", "--quiet-seconds", 2, "--grpc-port", 0]
    flags += ["--dicom-port", dicom_port, "--http-port", (http_port := free_port())]
    with (
        (folder / "node.log").open("w") as log,
        subprocess.Popen([RECONIQ, "serve", *map(str, flags)], stdout=subprocess.PIPE, stderr=log) as server,
    ):
        try:
            assert b"ready" in server.stdout.readline(), (folder / "node.log").read_text()
            yield f"http://127.0.0.1:{http_port}"
        finally:
            server.terminate()


def total(url, name):
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics", timeout=60, trust_env=False).text)
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)


def upload(pacs, data):
    for study_uid, (character_set, name, parts) in STUDIES.items():
        for part in parts:
            for path in sorted((data / part).glob("*")) or [data / part]:
                dataset = pydicom.dcmread(path)
                dataset.SpecificCharacterSet, dataset.PatientName = character_set, name
                dataset.PatientID, dataset.AccessionNumber = f"PATIENT{study_uid}", f"ORDER{study_uid}"
                dataset.StudyInstanceUID = study_uid
                dataset.save_as(file := io.BytesIO())
                pacs.post("/instances", content=file.getvalue()).raise_for_status()


def ours(pacs, study_uid, modality):
    keys = {"StudyInstanceUID": study_uid, "Manufacturer": "reconiq", "Modality": modality}
    return pacs.post("/tools/find", json={"Level": "Instance", "Query": keys}).json()


@isolated
def test_whole_real_studies_go_out_and_valid_reports_come_back(tmp_path, data):
    pacs_port, our_port = free_port(), free_port()
    with (
        node(tmp_path, our_port, pacs_port) as url,
        orthanc(
            tmp_path / "pacs", dicom_port=pacs_port, knows={"RECONIQ": our_port}, lua=ROUTE_EVERYTHING
        ) as pacs,
    ):
        upload(pacs, data)

        def settled():
            """Each object, ours included, has come to reconiq, and each current result has its report."""
            printed = reconiq("results", "--json", "--data-dir", tmp_path / "data").stdout
            scored = [
                result for result in map(json.loads, printed.splitlines()) if result["status"] == "scored"
            ]
            done = sorted(result["slices"] for result in scored) == [11, 16]
            done = done and total(url, "reconiq_outbox_messages") == 0
            held = pacs.get("/statistics").json()["CountInstances"]
            return done and total(url, "reconiq_dicom_stores_total") >= held and scored

        scored = eventually(settled, 240)
        assert "Failure" not in {job["State"] for job in pacs.get("/jobs?expand").json()}
        assert len(pacs.get("/patients").json()) == len(pacs.get("/studies").json()) == len(scored) == 2

        for result in scored:
            study_uid, files = result["study_uid"], {}
            for modality in ("SR", "OT"):
                for instance in ours(pacs, study_uid, modality):
                    (path := tmp_path / instance).write_bytes(pacs.get(f"/instances/{instance}/file").content)
                    dataset = pydicom.dcmread(path)
                    assert (dataset.PatientName, errors(path)) == (STUDIES[study_uid][1], [])
                    files[modality, dataset.InstanceNumber] = path
            assert ("OT", result["version"]) in files
            report = files["SR", result["version"]]
            assert STUDIES[study_uid][1].partition("^")[0] in dumped(report, "+U8")
            [group] = hd.sr.srread(report).content.get_image_measurement_groups()
            values = {measurement.name.value: measurement.value for measurement in group.get_measurements()}
            assert values["dprime"] == approx(result["measures"]["dprime"]["value"], rel=1e-4)

    kept = b"".join(path.read_bytes() for path in [tmp_path / "node.log", *tmp_path.glob("data/reconiq.db*")])
    assert not any(text in kept for text in (b"ller^J", b"XiaoDong", b"PATIENT1", b"ORDER1"))
