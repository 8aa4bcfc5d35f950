import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import nibabel
import numpy as np
import psutil
import pytest

import reconiq
from reconiq.errors import ReconiqError
from reconiq.reading import Found, read, read_volume
from reconiq.report import Task
from reconiq.runtime.bundle import Bundle
from reconiq.scoring.api import default_scorer, score_each
from reconiq.scoring.assessor import BundledScorer
from reconiq.scoring.pool import PooledScorer
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series
from tests.servers import eventually


class Counting(BundledScorer):
    here = 0

    def score(self, *arguments, **options):
        self.here += 1
        return super().score(*arguments, **options)


class CallersOwn(list):
    pass


@pytest.fixture(scope="module")
def chest():
    return chest_volume(slices=3, pixels=256)


@pytest.fixture(scope="module")
def local():
    bundle = Bundle.default("detectability")
    return Counting({"detectability": replace(bundle, manifest=replace(bundle.manifest, version="site"))})


@pytest.fixture(scope="module")
def pooled(local):
    return PooledScorer(local, 1)


@pytest.fixture(scope="module")
def batch(chest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch")
    for number in range(24):
        write_series(replace(chest, slices=chest.voxels() + number), folder / f"{number:02}")
    return folder


def workers(parent=None):
    found = set()
    for child in psutil.Process(parent).children():
        with suppress(psutil.NoSuchProcess):
            found |= {child} if "LokyProcess" in str(child.cmdline()) else set()
    return found


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def written(form, chest, folder):
    if form in ("dicom", "zip"):
        write_series(chest, folder / "series")
    else:
        affine = np.diag([chest.spacing.column_mm, chest.spacing.row_mm, chest.spacing.slice_mm, 1])
        nibabel.save(nibabel.Nifti1Image(chest.voxels().T, affine), folder / form)
    return read_volume(
        shutil.make_archive(folder / "all", "zip", folder / "series") if form == "zip" else folder
    )


def acting_in_a_worker(volume, *call):
    """The volume, with a part whose unpickling makes the call. Only a worker unpickles."""
    part = SimpleNamespace()
    part.__reduce_ex__ = lambda _: (call[0], call[1:])
    return replace(volume, acquisition=replace(volume.acquisition, station=part))


@pytest.mark.parametrize("form", ["dicom", "chest.nii", "chest.nii.gz"])
def test_a_worker_gives_the_same_report_with_the_same_bundle(pooled, local, chest, form, tmp_path):
    volume, options = written(form, chest, tmp_path), {"task": Task(7, 15), "reference": chest}
    expected, before = local.score(volume, **options), local.here
    assert pooled.score(volume, **options) == expected
    assert local.here == before
    assert expected.models["detectability"] == "site" and "dprime" in expected.measures


def test_what_cannot_be_sent_is_scored_here(pooled, local, chest, tmp_path):
    arrays = CallersOwn(chest.voxels()), np.resize(chest.voxels(), (70, 256, 256))
    volumes = [replace(chest, slices=slices, positions_mm=None) for slices in arrays]
    for volume in [*volumes, written("zip", chest, tmp_path)]:
        before = local.here
        assert "dprime" in pooled.score(volume).measures
        assert local.here == before + 1


def test_a_path_that_means_another_file_elsewhere_still_gives_its_own_pixels(pooled, local, chest, tmp_path):
    expected = local.score(written("chest.nii", chest, tmp_path))
    with (tmp_path / "chest.nii").open() as file:
        volume = read_volume(f"/dev/fd/{file.fileno()}")
        assert pooled.score(volume) == expected
        (tmp_path / "chest.nii").unlink()
        assert pooled.score(volume) == expected


def test_a_kept_worker_follows_the_caller_into_another_folder(pooled, local, batch, monkeypatch):
    expected = [local.score(read_volume(batch / name)) for name in ("00", "23")]
    before, reports = local.here, []
    for name in ("00", "23"):
        monkeypatch.chdir(batch / name)
        reports.append(pooled.score(read_volume(".")))
    assert reports == expected and local.here == before


def test_bad_input_raises_what_it_does_here(pooled, local, chest):
    broken = replace(chest, slices=np.full((3, 256, 256), np.nan, np.float32))
    with pytest.raises(ReconiqError) as here:
        local.score(broken)
    with pytest.raises(type(here.value), match=re.escape(str(here.value))):
        pooled.score(broken)


def test_a_fault_in_a_worker_is_that_series_failure_and_quotes_no_text(pooled, chest):
    found = [Found("a", acting_in_a_worker(chest, re.compile, "(Smith")), Found("b", chest)]
    (_, failed), (_, scored) = score_each(found, pooled, at_once=1)
    assert (failed.status, scored.status) == ("failed", "scored")
    assert re.match(r"a fault in reconiq \(\w*[Ee]rror at _parser.py:\d+\)", failed.reason)
    assert "Smith" not in failed.reason


def test_a_series_that_kills_every_worker_fails_alone(pooled, local, chest, caplog):
    before, found = local.here, [Found("a", acting_in_a_worker(chest, os._exit, 1)), Found("b", chest)]
    (_, failed), (_, scored) = score_each(found, pooled, at_once=1)
    assert (failed.status, scored.status) == ("failed", "scored")
    assert "died" in failed.reason and "killed or crashed" in caplog.text
    assert local.here == before


def test_a_worker_that_cannot_start_is_reported_once_and_costs_no_series(chest, caplog, monkeypatch):
    scorer = Counting({})
    monkeypatch.setenv("PYTHONHASHSEED", "Python refuses to start with this")
    pooled = PooledScorer(scorer, 1)
    assert all("dprime" in pooled.score(chest).measures for _ in range(2))
    assert scorer.here == 2 and caplog.text.count("cannot start") == 1


@pytest.mark.long
def test_a_long_batch_outlives_a_killed_worker_and_the_next_batch_reuses_the_new_one(batch, caplog):
    expected = [report for folder in sorted(batch.iterdir()) for report in reconiq.score(folder)]
    others, scorer, reports = workers(), BundledScorer({}), []
    for _, report in score_each(read(batch), scorer, at_once=2):
        reports.append(report)
        if len(reports) == 16:
            (killed,) = workers() - others
            killed.kill()
    assert reports == expected and "killed or crashed" in caplog.text
    (kept,) = workers() - others
    assert [report for _, report in score_each(read(batch), scorer, at_once=2)] == expected
    assert workers() - others == {kept}


def test_a_short_batch_does_not_even_import_the_pool(batch):
    script = "import sys, reconiq; reconiq.score(sys.argv[1:]); assert 'loky' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, batch / "00", batch / "01"], check=True)


SCORING = """
import multiprocessing, os, sys
from reconiq.reading import read
from reconiq.scoring.api import default_scorer, score_each

def scored():
    reports = score_each(read(sys.argv[1]), default_scorer(), at_once=2)
    return sum(report.status == "scored" for _, report in reports)
"""


@pytest.mark.parametrize("ending", ["exit", "kill", "Ctrl-C"])
def test_a_script_without_a_main_guard_runs_once_and_leaves_no_process(batch, tmp_path, ending):
    (script := tmp_path / "script.py").write_text(
        SCORING + "import signal; signal.signal(signal.SIGINT, lambda *_: sys.exit())\n"
        "print(scored(), flush=True); sys.stdin.read()"
    )
    (folder := tmp_path / "work").mkdir()
    (folder / "random.py").write_text("raise SystemExit('a module in the working folder was run')")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | {"cwd": folder}
    with subprocess.Popen([sys.executable, script, batch], text=True, process_group=0, **pipes) as caller:
        assert caller.stdout.readline() == "24\n"
        assert len(workers(caller.pid)) == 1
        children = psutil.Process(caller.pid).children(recursive=True)
        if ending != "exit":
            os.killpg(caller.pid, signal.SIGINT) if ending == "Ctrl-C" else caller.kill()
        output, errors = caller.communicate(timeout=30)  # well short of an idle worker's life
    assert output == "" and (errors == "" or ending == "kill")
    for child in children:
        eventually(partial(ended, child))


@pytest.mark.parametrize(
    "child",
    [
        "print(multiprocessing.get_context('fork').Pool(1).apply(scored))",
        "os.wait() if os.fork() else print(scored())",
    ],
)
@pytest.mark.long
def test_a_forked_caller_scores_without_its_parents_workers(batch, child):
    script = SCORING + f"print(scored(), flush=True)\n{child}"
    assert subprocess.check_output([sys.executable, "-c", script, batch], text=True).split() == ["24", "24"]


def test_real_files_of_every_kind_get_the_same_report_from_a_worker(data):
    found = list(read([data / "ct/odd", data / "mr/dicom", data / "mr/spine/0001"]))
    scorers = default_scorer(), PooledScorer(default_scorer(), 1)
    here, there = ([report for _, report in score_each(found, each, at_once=1)] for each in scorers)
    assert here == there
