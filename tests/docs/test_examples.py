"""The manual's examples, run on synthetic scans in a scratch folder, beside a real node."""

import os
import re
import shutil
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import torch
from pydicom import uid

from reconiq.demo.head import head_volume
from reconiq.runtime.bundle import Bundle, write_bundle
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series
from reconiq.volume import Acquisition
from tests.docs.manual import PAGES, python_examples, shell_examples
from tests.node.nodes import Node
from tests.pacs.sending import images, send
from tests.programs import reconiq
from tests.servers import eventually

# The others run until they are stopped, or for many minutes. test_pages.py checks that they parse.
QUICK = {"score", "compare", "observe", "results", "ingest", "votes", "models", "migrate", "simulate"}
SLOW_OR_REMOTE = {"--anatomy", "--pacs", "--dicomweb"}
SMALLER = {"simulate": ["--slices", "2", "--matrix", "256"], "votes add": ["--pairs", "2"]}
STAND_INS = {"/var/lib/reconiq": "reconiq-data", "/exports/2026-q1": "scans", "PATH": "scans"}
USUAL_ADDRESS = "127.0.0.1:50051"
ELSEWHERE = re.compile(r"^/|://|@|:\d")  # a path outside the scratch folder, or an address
HEAD = head_volume(slices=2, noise=0.03, seed=0, acquisition=Acquisition()).voxels()


def write_inputs(folder):
    """The files that the examples name."""
    exam = {"StudyInstanceUID": uid.generate_uid(), "FrameOfReferenceUID": uid.generate_uid()}
    for name, dose in {"scans/chest": 1, "scans/low": 0.5, "full-dose": 4, "denoised": 2}.items():
        write_series(chest_volume(slices=2, pixels=256, dose=dose), folder / name, **exam)
    shutil.copytree(folder / "scans/low", folder / "low-dose")
    shutil.make_archive(folder / "export", "zip", folder / "denoised")
    nibabel.Nifti1Image(HEAD.T, np.diag([-0.9, -0.9, 5, 1])).to_filename(folder / "head.nii.gz")

    rng, lesion = np.random.default_rng(0), 10.0 * (np.hypot(*np.ogrid[-32:32, -32:32]) < 4)
    header = "NDims = 2\nDimSize = 64 64\nElementType = MET_DOUBLE\nElementDataFile = truth.raw\n"
    (folder / "ground_truth.mhd").write_text(header)
    lesion.tofile(folder / "truth.raw")
    for name, signal in {"signal_present": lesion, "signal_absent": 0}.items():
        (folder / name).mkdir()
        np.save(folder / name / "repeats.npy", signal + rng.normal(0, 10, (10, 64, 64)))

    trained = Bundle.default("perceptual-ct")
    for name in ("my-bundle", "site-ct"):
        write_bundle(folder / name, replace(trained.manifest, version=name), trained.files)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """With a result in it. Its data folder is the default one, for commands run in the folder above."""
    folder = tmp_path_factory.mktemp("manual")
    write_inputs(folder)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("RECONIQ_")]:
            patch.delenv(name)
        patch.chdir(folder)
        with Node(folder, name="reconiq-data") as node:
            assert send(node.dicom_port, images(2, pixels=256)) == [0, 0]
            eventually(lambda: node.metric("reconiq_series") == 0)
            node.done = []
            yield node


def runnable(page):
    for arguments in shell_examples(page) if page != "docs/reference/cli.md" else ():
        words = [STAND_INS.get(word, word) for word in arguments]
        elsewhere = any(ELSEWHERE.search(word) for word in words if word != USUAL_ADDRESS)
        if words[0] in QUICK and not (elsewhere or SLOW_OR_REMOTE & set(words)):
            yield words + SMALLER.get(words[0], SMALLER.get(" ".join(words[:2]), []))


@pytest.mark.parametrize("page", [page for page in PAGES if any(runnable(page))])
def test_shell_examples(node, page):
    """In the page's order. An example that another page has already shown is not repeated."""
    for words in runnable(page):
        if words not in node.done:
            done = reconiq(*(word.replace(USUAL_ADDRESS, node.grpc_address) for word in words))
            assert done.returncode == 0 and done.stdout, f"{words}: {done.stdout}{done.stderr}"
            node.done.append(words)


@pytest.mark.parametrize("page", [page for page in PAGES if python_examples(page)])
def test_python_examples(node, page, capsys):
    target = torch.from_numpy(HEAD)[:, None]
    names = {"target": target, "output": (0.9 * target).requires_grad_()}  # as in a training loop
    for code in python_examples(page):
        assert not re.search(r"://|\w:\d{2,5}[\"']", code.replace(USUAL_ADDRESS, "")), (
            "it names another server"
        )
        exec(code.replace(USUAL_ADDRESS, node.grpc_address), names)
        assert bool(capsys.readouterr().out) == ("print(" in code)
