"""Each route into the node scores a series for its protocol's task, and lends a transfer only for that task."""

import pytest
from typer.testing import CliRunner

from reconiq.cli import ingest, results
from reconiq.pacs.settings import WorkerSettings
from reconiq.pacs.worker import Worker
from reconiq.report import Task
from tests.pacs.borrowing.exams import denoised, exposure, physics, series

RULES, LIVER = ["*liver* = 7 mm at -12 HU"], Task(7, -12)


def pair(exam, protocol):
    twin = exposure(noise_seed=exam)
    return [
        series(volume, name, exam, ProtocolName=protocol)
        for name, volume in (("smooth", denoised(twin)), ("plain", twin))
    ]


def test_a_revisit_with_a_twin_keeps_the_task_and_its_transfer_serves_no_other(site):
    site.worker = Worker(site.store, site.spool, site, WorkerSettings(tasks=RULES))
    site.take(*pair(1, "Liver"), pair(2, "Liver portal")[0], pair(3, "Pelvis")[0])
    twin, report = exposure(noise_seed=1), site.report("smooth")
    expected = physics().score(denoised(twin), task=LIVER, reference=twin).measures
    assert report.task == site.report("plain").task == LIVER
    for name in ("dprime", "contrast_kept"):
        assert report.measures[name].value == pytest.approx(expected[name].value, rel=0.01)
    assert "pair" in site.report("smooth", 2).borrowed["dprime"]
    assert site.report("smooth", 3).task == Task() and "dprime" not in site.report("smooth", 3).borrowed


def test_a_backfill_takes_the_task_from_the_settings_and_the_table_names_it(tmp_path, monkeypatch):
    (folder := tmp_path / "export").mkdir()
    for number, image in enumerate(image for images in pair(1, "Liver") for image in images):
        image.save_as(folder / f"{number:02}.dcm", enforce_file_format=True)
    monkeypatch.setenv("RECONIQ_WORKER_TASKS", RULES[0])
    monkeypatch.setenv("RECONIQ_WORKER_CONCURRENCY", "1")
    monkeypatch.setenv("RECONIQ_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setattr("reconiq.logs.configure", lambda _: None)
    assert CliRunner().invoke(ingest.app, [str(folder)]).exit_code == 0
    assert CliRunner().invoke(results.app, []).output.count("7 mm at -12 HU") == 2
