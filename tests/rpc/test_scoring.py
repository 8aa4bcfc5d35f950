import json
import runpy
import subprocess
import sys
import tracemalloc
from contextlib import closing
from dataclasses import fields, replace

import grpc
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from reconiq.errors import DamagedSlice, InvalidInput
from reconiq.perception.findings import preference
from reconiq.reading import read_volume
from reconiq.report import Evidence, Report, Status, Task
from reconiq.rpc.scratch import Scratch
from reconiq.rpc.uploads import VolumeUpload
from reconiq.rpc.volumes import volume_chunks
from reconiq.scoring.api import score
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series
from reconiq.v1 import report_pb2, services_pb2, volume_pb2
from reconiq.v1.services_pb2_grpc import DetectabilityServiceStub
from reconiq.volume import Acquisition, Modality, Units, Volume
from tests.programs import reconiq
from tests.rpc.stand_ins import MeanAssessor


class Lazy:
    def __init__(self, count, make):
        self.count, self.make = count, make

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.make(index)


@pytest.fixture(scope="module")
def blurred(chest):
    return replace(chest, slices=gaussian_filter(chest.voxels(), (0, 1.5, 1.5)))


def test_the_messages_have_every_field_of_a_report():
    assert {f.name for f in fields(Report)} - {"source"} == set(
        report_pb2.Report.DESCRIPTOR.fields_by_name
    ) - {"file"}
    assert {f.name for f in fields(Evidence)} == set(report_pb2.Evidence.DESCRIPTOR.fields_by_name)


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(["<i2", ">i2", "u1", "<f4", "<f8", None]), min_size=1, max_size=40),
    st.sampled_from([3, 200, 600]),
)
def test_slices_of_any_size_and_mix_of_types_arrive_as_they_left(dtypes, side):
    def image(index):
        if dtypes[index] is None:
            raise DamagedSlice(f"number {index}")
        return np.random.default_rng(index).integers(0, 200, (side + 1, side)).astype(dtypes[index]).T

    sent = Volume(Lazy(len(dtypes), image), side, side + 1, Modality.MR, Units.ARBITRARY)
    with closing((scratch := Scratch(None, 1024)).file):
        upload = VolumeUpload(scratch)
        for chunk in volume_chunks(sent):
            assert chunk.ByteSize() < 2 << 20
            upload.add(chunk)
        (arrived,), _ = upload.finish(1)
        for index, dtype in enumerate(dtypes):
            if dtype:
                np.testing.assert_array_equal(arrived.slices[index], image(index))
            else:
                with pytest.raises(DamagedSlice, match=f"number {index}$"):
                    arrived.slices[index]


def test_a_report_equals_the_one_in_process_evidence_and_all(client, live, chest, blurred):
    volume, task = replace(blurred, series_uid="1.2.3", warnings=("tilted",)), Task(8, -35)
    remote = client.score(volume, task=task, reference=chest)
    assert remote == live.score(volume, task=task, reference=chest)
    assert {"dprime", "auc_ske", "perceptual", "perceptual_reference"} <= set(remote.measures)
    assert remote.evidence.sites["patches"]


@pytest.mark.parametrize("name", ["ct/chest/lidc-0002", "mr/dicom"])
def test_real_scans_score_the_same(client, live, data, name):
    remote = score(data / name, scorer=client)
    assert remote == score(data / name, scorer=live)
    assert any(report.status is Status.SCORED for report in remote)


def test_a_damaged_slice_is_reported_as_in_process(client, live):
    sound = chest_volume(slices=6)

    def decode(index):
        if index == 2:
            raise DamagedSlice("its JPEG stream ends early")
        return sound.image(index)

    volume = replace(sound, slices=Lazy(6, decode))
    assert client.score(volume) == live.score(volume) != live.score(sound)


def test_a_failure_to_read_is_raised_as_it_is(client, chest):
    def decode(_):
        raise InvalidInput("the disk went away")

    with pytest.raises(InvalidInput, match="the disk went away"):
        client.score(replace(chest, slices=Lazy(4, decode)))


def test_files_are_read_by_the_server_and_a_bad_one_is_named(client, chest, tmp_path):
    write_series(chest, tmp_path / "scan")
    (tmp_path / "notes.dcm").write_bytes(b"\0" * 128 + b"DICM" + b"\xff" * 50)
    reports = client.score_files(
        [*sorted((tmp_path / "scan").iterdir(), reverse=True), tmp_path / "notes.dcm"]
    )
    scored, bad = sorted(reports, key=lambda report: report.status is not Status.SCORED)
    assert replace(scored, source=None) == replace(score(tmp_path / "scan")[0], source=None)
    assert (bad.source, bool(bad.reason)) == (str(tmp_path / "notes.dcm"), True)


def test_every_export_form_scores_the_same_when_sent_as_files(client, live, data, tmp_path):
    tool = runpy.run_path(str(data.parent / "tools" / "series_forms.py"))
    assert len(tool["FORMS"]) >= 16
    for name, (write, expected, _) in tool["FORMS"].items():
        (tmp_path / name).mkdir()
        write(tool["read"](data / "ct/chest/lidc-0002")[:7], tmp_path / name)
        files = sorted(path for path in (tmp_path / name).rglob("*") if path.is_file())
        local, remote = score(files, scorer=live), client.score_files(files)
        scored = [[each.measures for each in side if each.measures] for side in (local, remote)]
        assert scored[0] == scored[1], name
        assert sum("dprime" in measures for measures in scored[1]) == (expected != "refused"), name


def test_a_thousand_slices_from_a_default_client_are_not_held_in_memory(serve, chest):
    images = [chest.image(index).astype(np.int16) for index in range(4)]
    volume = replace(chest, slices=Lazy(1000, lambda index: images[index % 4]), positions_mm=None)
    with grpc.insecure_channel(serve(MeanAssessor().as_scorer()).address) as channel:
        tracemalloc.start()
        try:
            report = DetectabilityServiceStub(channel).ScoreVolume(volume_chunks(volume))
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert report.measures[0].value == pytest.approx(images[0].mean())
    assert peak < 1000 * images[0].nbytes / 4


def test_nothing_that_identifies_a_patient_or_a_path_is_sent(serve, chest, tmp_path):
    received = []

    class Recorder:
        ScoreFiles = ListModels = ListMeasures = None

        async def ScoreVolume(self, chunks):
            received.extend([chunk.SerializeToString() async for chunk in chunks])
            return report_pb2.Report(status="STATUS_SCORED")

    named = dict.fromkeys(
        ["station", "institution", "serial_number", "description", "protocol"], "Quillfeather"
    )
    write_series(replace(chest, acquisition=Acquisition(**named)), tmp_path / "Quillfeather")
    server = serve(None, {services_pb2.DESCRIPTOR.services_by_name["ScoringService"]: Recorder()})
    result = reconiq("score", tmp_path / "Quillfeather", "--json", "--server", server.address)
    uid = read_volume(tmp_path / "Quillfeather").series_uid
    assert json.loads(result.stdout)["series_uid"] == uid
    wire = b"".join(received)
    assert len(wire) > 4 * 512 * 512
    assert b"quillfeather" not in wire.lower()
    assert uid.encode() not in wire


@pytest.mark.parametrize("modality", list(Modality))
def test_every_header_that_scoring_reads_is_sent(live, chest, modality):
    read = set()

    class Watched(Acquisition):
        def __getattribute__(self, name):
            read.add(name)
            return super().__getattribute__(name)

    if modality is Modality.MR:
        chest = replace(chest, slices=chest.voxels() + 1100, modality=modality, units=Units.ARBITRARY)
    assert "perceptual" in live.score(replace(chest, acquisition=Watched())).measures
    withheld = {each.name for each in fields(Acquisition)} - set(
        volume_pb2.Acquisition.DESCRIPTOR.fields_by_name
    )
    assert "body_part" in read or modality is Modality.CT, "the watch should see the anatomy being looked up"
    assert read & withheld <= {"protocol"}  # what it means is sent in place of the description


def test_the_sharper_image_is_preferred_with_the_probability_in_process(client, live, chest, blurred):
    model = live.models.assessors["perceptual"].models["perceptual-ct"]
    probability = client.preference(chest, blurred, chest)
    assert probability == preference(model, chest, blurred, chest) > 0.5
    assert client.preference(blurred, chest, chest) == pytest.approx(1 - probability)


def test_images_score_as_in_process(client, live, chest):
    images = ((chest.voxels()[:2] + 160) * 0.64).clip(0, 255).astype(np.uint8)
    local = live.models.assessors["perceptual"].models["perceptual-ct"].score_displayed
    for reference in None, images[0]:
        expected = local([*images], reference)
        assert client.score_images(images, Modality.CT, reference) == pytest.approx(expected, abs=1e-6)


def test_the_client_imports_no_model_runtime():
    code = "import sys, reconiq.rpc.client; sys.exit('onnxruntime' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
