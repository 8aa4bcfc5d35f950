"""The manual's new measure, added to a copy of the package by one module and one catalogue entry."""

import csv
import io
import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta

import grpc
import highdicom as hd
import numpy as np
import pytest
from pydicom.uid import EnhancedSRStorage
from pynetdicom import AE, evt
from pytest import approx

from reconiq.rpc.client import Client
from reconiq.synthetic.dicom import datasets, write_series
from reconiq.v1 import results_pb2, results_pb2_grpc, services_pb2, services_pb2_grpc
from reconiq.volume import Spacing
from tests.docs.manual import tokens
from tests.extended import ExtendedPackage
from tests.measures.scans import gaussian_spectrum, water_disc
from tests.node.nodes import Node
from tests.pacs.sending import SCANNER, send
from tests.programs import free_port
from tests.servers import eventually

NAME, LABEL, TRUE_HU = "body_hu", "Body CT number", 40


def disc(hu=TRUE_HU, exam=0):
    """A disc of one known CT number, scanned a few hours ago."""
    water = water_disc(gaussian_spectrum(5, 0.6), shape=(2, 256, 256), pixel_mm=(0.9, 0.9), seed=exam)
    at = (datetime.now() - timedelta(hours=30 - exam)).isoformat(timespec="seconds")
    voxels = np.rint((water.slices + 1000) * (1 + hu / 1000) - 1000)
    pixel_mm = (
        0.9 / (1 + hu / 1000) ** 0.5
    )  # a denser disc is smaller, so its water-equivalent size is the same
    return replace(
        water,
        slices=voxels,
        spacing=Spacing(5, pixel_mm, pixel_mm),
        acquisition=replace(SCANNER, acquired_at=at),
    )


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    page = tokens("docs/development/adding-a-measure.md")
    module, entry = (token.content for token in page if token.type == "fence")
    package = ExtendedPackage(tmp_path_factory.mktemp("extended"))
    package.add("reconiq.measures.ct.body_hu", module)
    package.append("reconiq.catalogue", f"CATALOGUE += [{entry}]", before="MEASURES =")
    return package


@pytest.fixture(scope="module")
def node(package):
    """It has scored 22 sound exams and then 5 that read 30 HU high, and reported each to a PACS."""
    received, pacs, port = [], AE("PACS"), free_port()
    pacs.add_supported_context(EnhancedSRStorage)
    keep = (evt.EVT_C_STORE, lambda event: received.append(event.encoded_dataset()) or 0)
    pacs.start_server(("127.0.0.1", port), block=False, evt_handlers=[keep])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", package.environment["PYTHONPATH"])
        node = Node(package.folder, settings={"reports.destination": f"PACS@127.0.0.1:{port}"})
    with node:
        exams = [disc(TRUE_HU + 30 * (exam >= 22), exam) for exam in range(27)]
        assert set(send(node.dicom_port, [image for exam in exams for image in datasets(exam)])) == {0}
        eventually(lambda: node.metric("reconiq_series") == 0 and received, explain=node.log.read_text)
        node.reports = received
        yield node
    pacs.shutdown()


def first_row(text):
    return next(csv.DictReader(io.StringIO(text.lstrip("\ufeff"))))


def test_it_is_in_each_output_of_the_command_line(package):
    write_series(disc(), package.folder / "scan")
    table = package.reconiq("score", "scan", "--html", "report.html")
    assert float(re.search(rf"{LABEL} +(\S+) +HU", table)[1]) == approx(TRUE_HU, abs=1)
    assert LABEL in (package.folder / "report.html").read_text()
    report = json.loads(package.reconiq("score", "scan", "--json"))
    assert (report["measures"][NAME]["value"], report["methods"][NAME]) == (approx(TRUE_HU, abs=1), 1)
    row = first_row(package.reconiq("score", "scan", "--csv"))
    assert {end: float(row[NAME + end]) for end in ("", "_low", "_high")} == dict(
        zip(("", "_low", "_high"), report["measures"][NAME].values(), strict=True)
    )
    assert f"{LABEL}, HU" in package.reconiq("compare", "scan", "scan")


def test_it_is_in_the_manuals_table(package):
    page = package.python("-c", "from tests.docs.measures_table import reference; print(reference())")
    assert page.count(f"| `{NAME}` |") == 3


@pytest.mark.long
def test_it_is_stored_as_a_row_and_is_in_each_listing(package, node):
    with closing(sqlite3.connect(node.data_dir / "reconiq.db")) as database:
        values = [
            value
            for (value,) in database.execute("SELECT value FROM result_values WHERE measure = ?", [NAME])
        ]
    assert sorted(values) == approx([TRUE_HU] * 22 + [TRUE_HU + 30] * 5, abs=1)
    assert f"{LABEL}, HU" in package.reconiq("results", "--data-dir", node.data_dir)
    assert float(first_row(node.get("/results.csv").text)[NAME]) == approx(TRUE_HU, abs=1)
    assert all(LABEL in node.get(page).text for page in ("/", "/results", "/results/1"))


@pytest.mark.long
def test_it_crosses_grpc_even_to_a_client_that_does_not_know_it(node):
    with Client(node.grpc_address) as client:
        assert client.score(disc()).measures[NAME].value == approx(TRUE_HU, abs=1)
    with grpc.insecure_channel(node.grpc_address) as channel:
        known = services_pb2_grpc.ScoringServiceStub(channel).ListMeasures(services_pb2.ListMeasuresRequest())
        stored = results_pb2_grpc.ResultsServiceStub(channel).GetResult(results_pb2.GetResultRequest(id=1))
    assert (known.measures[-1].name, known.measures[-1].ucum) == (NAME, "[hnsf'U]")
    assert stored.report.measures[-1].name == NAME


@pytest.mark.long
def test_it_is_in_the_structured_report_with_its_unit(node):
    [group] = hd.sr.srread(io.BytesIO(node.reports[0])).content.get_image_measurement_groups()
    [measurement] = (each for each in group.get_measurements() if each.name.value == NAME)
    assert (measurement.name.meaning, measurement.unit.value) == (LABEL, "[hnsf'U]")
    assert min(abs(measurement.value - hu) for hu in (TRUE_HU, TRUE_HU + 30)) < 1


@pytest.mark.long
def test_it_has_a_control_chart_which_raises_an_alert(node):
    page = node.get("/scanners/1").text
    assert f'data-measure="{NAME}"' in page
    assert float(re.search(r"body CT number rose ([\d.]+)", page, re.IGNORECASE)[1]) == approx(30, abs=2)
    assert node.metric("reconiq_drift_severity", measure=NAME) > 1
