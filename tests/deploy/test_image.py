"""The Dockerfile. Building it takes minutes and root, so that test runs only when given a base image:

debootstrap --variant=minbase --include=python3,python3-venv bookworm build/base
RECONIQ_TEST_BASE=build/base pytest -s tests/deploy/test_image.py
"""

import json
import os
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.reading import FORMS, write_form
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series
from tests.deploy.containers import CHECKOUT
from tests.deploy.scores import assert_scored_as_on_one_machine
from tests.programs import program

DOCKERFILE = CHECKOUT / "docker/Dockerfile"


def test_the_dockerfile_lints():
    done = subprocess.run(
        [Path(sys.executable).with_name("hadolint"), DOCKERFILE], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.timeout(3600)
@pytest.mark.skipif("RECONIQ_TEST_BASE" not in os.environ, reason="set RECONIQ_TEST_BASE to build the image")
def test_the_cpu_image_scores_a_series_from_inside(tmp_path):
    def buildah(*arguments):
        storage = ["--root", tmp_path / "images", "--runroot", tmp_path / "run", "--storage-driver", "vfs"]
        command, environment = (
            [program("buildah"), *storage, *arguments],
            os.environ | {"BUILDAH_ISOLATION": "chroot"},
        )
        return subprocess.check_output(command, env=environment, text=True).strip()

    base = buildah("from", "scratch")
    buildah("add", base, Path(os.environ["RECONIQ_TEST_BASE"]).resolve(), "/")
    buildah("config", "--env", "PATH=/usr/sbin:/usr/bin", base)
    buildah("commit", "--rm", base, "base")
    (tmp_path / "pip.conf").write_text("[global]\ncert = /run/secrets/ca\n")
    secrets = [
        f"--secret=id=pip,src={tmp_path / 'pip.conf'}",
        f"--secret=id=ca,src={ssl.get_default_verify_paths().cafile}",
    ]
    buildah(
        "build",
        "--pull-never",
        "--build-arg=BASE=base",
        *secrets,
        "-f",
        DOCKERFILE,
        "-t",
        "reconiq",
        CHECKOUT,
    )

    write_series(chest_volume(), tmp_path / "scans")
    inside = buildah("from", "--pull-never", "reconiq")

    def run(*command):
        return buildah("run", "--volume", f"{tmp_path / 'scans'}:/scans:ro", inside, "--", *command)

    assert run("id", "-u") == "10001"
    report = json.loads(run("reconiq", "score", "/scans", "--json"))
    assert_scored_as_on_one_machine(report, tmp_path / "scans")
    # The image is cut down to what reconiq uses, so each codec and the whole node are tried in it.
    forms = [write_form(form, 12, tmp_path / "scans" / form) for form in FORMS]
    for form in forms:
        report = json.loads(run("reconiq", "score", f"/scans/{form.name}", "--json"))
        assert_scored_as_on_one_machine(report, form)
    run("sh", "-c", "reconiq score /scans/jpeg-ls --html /tmp/report.html && reconiq ingest /scans/jpeg-2000")
    assert "Synthetic trunk" in run("reconiq", "results")
    print(buildah("images"))
    layers = json.loads(buildah("inspect", "--type=image", "reconiq"))["Manifest"]
    assert sum(layer["size"] for layer in json.loads(layers)["layers"]) <= 600e6
