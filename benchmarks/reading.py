"""Time reading and scoring a series beside a plain pydicom loop."""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate

import reconiq
from reconiq.cores import map_slices, usable_cores
from reconiq.reading import read_volume
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import datasets

ENCODERS = {
    "jpeg-lossless": (
        uid.JPEGLosslessSV1,
        partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=16),
    ),
    "jpeg-ls": (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    "jpeg-2000": (
        uid.JPEG2000Lossless,
        partial(imagecodecs.jpeg2k_encode, reversible=True, codecformat="j2k"),
    ),
}
FORMS = ("uncompressed", *ENCODERS, "zip")
DISTINCT_SLICES = 10


def write_form(form: str, slices: int, folder: Path) -> Path:
    """A synthetic chest, stored as scanners store one. A few slices repeat, to save encoding time."""
    chest = chest_volume(slices=DISTINCT_SLICES)
    stored = (chest.voxels() + 1024).clip(0, 4095).astype("<u2")
    order = [abs(index % (2 * DISTINCT_SLICES - 2) - DISTINCT_SLICES + 1) for index in range(slices)]
    volume = replace(chest, slices=[stored[index] for index in order], positions_mm=None)
    syntax, encode = ENCODERS.get(form, (None, None))
    streams = [encapsulate([bytes(encode(image))]) for image in stored] if encode else []
    folder.mkdir()
    for index, image in enumerate(datasets(volume, RescaleIntercept=-1024, PixelRepresentation=0)):
        if syntax:
            image.file_meta.TransferSyntaxUID = syntax
            image.add_new("PixelData", "OB", streams[order[index]])
        image.save_as(folder / f"{index:05d}.dcm", enforce_file_format=True)
    return Path(shutil.make_archive(str(folder), "zip", folder)) if form == "zip" else folder


def pydicom_loop(folder: Path) -> None:
    for path in folder.iterdir():
        np.asarray(pydicom.dcmread(path).pixel_array)


def decode_all(source: Path) -> None:
    volume = read_volume(source)
    map_slices(lambda index: volume.slices[index].shape, range(len(volume)))


def best_time(work: Callable[[], object], repeats: int) -> dict[str, float]:
    runs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    return {"wall_s": round(min(run[0] for run in runs), 4), "cpu_s": round(min(run[1] for run in runs), 4)}


def measure(form: str, slices: int = 300, repeats: int = 3) -> dict[str, object]:
    """The peer is left out where pydicom has no plug-in installed for the syntax."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "series"
        source = write_form(form, slices, folder)
        (report,) = reconiq.score(source)
        if report.slices != slices or "dprime" not in report.measures:
            raise SystemExit(f"the {form} series was not scored: {report.reason}")
        has_peer = form not in ENCODERS or pydicom.pixels.get_decoder(ENCODERS[form][0]).is_available
        return {
            "form": form,
            "slices": slices,
            "cores": usable_cores(),
            "pydicom": best_time(partial(pydicom_loop, folder), repeats) if has_peer else None,
            "headers": best_time(partial(read_volume, source), repeats),
            "read": best_time(partial(decode_all, source), repeats),
            "score": best_time(partial(reconiq.score, source), repeats),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forms", nargs="*", default=FORMS, metavar="FORM", help=", ".join(FORMS))
    parser.add_argument("--slices", type=int, default=300)
    arguments = parser.parse_args()
    for name in arguments.forms:
        print(json.dumps(measure(name, arguments.slices)), flush=True)
