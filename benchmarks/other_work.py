"""Inputs and jobs that have no peer, timed so that nothing is out of line with the rest."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import nibabel
import numpy as np

import reconiq
from benchmarks.processes import cost
from benchmarks.reading import best_time, write_form
from benchmarks.serving import routes, servers
from reconiq.demo.head import head_volume
from reconiq.rpc.client import Client
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import datasets, write_series
from reconiq.volume import Acquisition
from tests.programs import RECONIQ
from tests.reading.forms import enhanced


def measure() -> Iterator[tuple[str, float]]:
    """Each piece of work, and its seconds."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, source in _inputs(folder):
            (report,) = reconiq.score(source)
            assert "perceptual" in report.measures, report
            yield f"`reconiq.score`: {name}", best_time(partial(reconiq.score, source), 3)["wall_s"]

        yield from _remote(folder)
        for seed in range(8):
            write_series(
                chest_volume(slices=4, seed=seed), folder / "patients" / str(seed), PatientID=str(seed)
            )
        first, second = (write_form("uncompressed", 300, folder / name) for name in "ab")
        yield (
            "`reconiq compare`: two series of 300 slices, whole process",
            cost(RECONIQ, "compare", first, second)[0],
        )
        html = cost(RECONIQ, "score", first, "--html", folder / "report.html")
        yield "`reconiq score --html`: 300 slices, whole process", html.seconds
        training = [
            "train",
            "detectability",
            folder / "patients",
            "--steps",
            1000,
            "--out",
            folder / "bundle",
        ]
        yield "`reconiq train detectability`: 8 patients, 1,000 steps", cost(RECONIQ, *training).seconds


def _remote(folder: Path) -> Iterator[tuple[str, float]]:
    patches = np.tile(routes.patches(250).inputs[0]["patches_hu"], (80, 1, 1))
    with (
        servers.reconiq(folder, "detectability", "perceptual") as server,
        Client(f"127.0.0.1:{server.port}") as client,
    ):
        timed = best_time(partial(client.score_patches, patches), 3)
        yield f"`Client.score_patches`: {len(patches):,} patches", timed["wall_s"]


def _inputs(folder: Path) -> Iterator[tuple[str, Path]]:
    def repeated(volume, slices):
        return replace(
            volume, slices=np.resize(volume.voxels(), (slices, *volume.shape[1:])), positions_mm=None
        )

    write_series(head_volume(slices=176, noise=0.03, seed=0, acquisition=Acquisition()), folder / "mr")
    yield "an MR head of 176 slices", folder / "mr"
    write_series(repeated(chest_volume(slices=6, pixels=1024), 300), folder / "large")
    yield "300 slices of 1024²", folder / "large"
    chest = repeated(chest_volume(slices=10, seed=1), 300)
    enhanced(list(datasets(chest))).save_as(folder / "frames.dcm", enforce_file_format=True)
    yield "one enhanced file of 300 frames", folder / "frames.dcm"
    yield "a zip of 300 slices", write_form("zip", 300, folder / "zipped")
    affine = np.diag([chest.spacing.column_mm, chest.spacing.row_mm, chest.spacing.slice_mm, 1])
    nibabel.save(nibabel.Nifti1Image(chest.slices.T.astype(np.int16), affine), folder / "chest.nii.gz")
    yield "a gzipped NIfTI of 300 slices", folder / "chest.nii.gz"
