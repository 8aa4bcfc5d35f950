"""How often MR artefacts are named, and clean scans accused: python -m benchmarks.mr_artefacts DATA [--tuning].

DATA holds `mr` and `rated/mr`. Every second patient or phantom of each set was used to choose the thresholds,
and the figures are for the others unless --tuning is given. Clean scans are searched whole. Faults are added to
five slices from the middle half of each series.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

import cv2
import nibabel
import numpy as np

from benchmarks import mr_faults
from reconiq.catalogue import SEARCHES
from reconiq.errors import Unmeasurable
from reconiq.measures.mr.scan import MrScan
from reconiq.reading import read_volume
from reconiq.volume import Image, Modality, Spacing, Units, Volume

FAULTS = {
    "zipper": (0.5, 0.3, 0.2, 0.1, 0.05),
    "spike": (0.06, 0.04, 0.03, 0.02, 0.01),
    "motion": (3, 1, 0.5),
    "shading": (4, 8),
    "ghost": (0.1,),
}
NORMAL = [
    ("saturation_band", 0.1),
    ("background", 0),
    ("background", 1.5),
    ("surface_coil", 0.5),
    ("interpolation", 2),
    ("mosaic", 2),
    ("tagging", 0.8),
]
_TUNING_BRAINS = ("patient01", "patient04", "patient07")  # One patient has three of the series.
_GROUPS = {"spine": "spines", "brain": "heads", "t1": "heads at 2 mm", "heart": "hearts"}


def named(images: Image, spacing: Spacing) -> dict[str, list[int]]:
    """The slices of each kind of artefact that is seen."""
    images = np.ascontiguousarray(images, np.float32)
    scan = MrScan(Volume(images, images.shape[1], images.shape[2], Modality.MR, Units.ARBITRARY, spacing))
    found = {}
    for search in SEARCHES:
        with suppress(Unmeasurable):
            if search.modality is Modality.MR and (sighting := resolve_name(search.function)(scan)):
                found[search.kind.value] = sighting.slices
    return found


def series(data: Path, tuning: bool) -> Iterator[Path]:
    for pattern in (
        "spine/*/",
        "heart/*/",
        "acr/*/",
        "accelerated/*/",
        "repeats/*/",
        "dicom/*/",
        "../rated/mr/t1/*.gz",
    ):
        yield from sorted((data / "mr").glob(pattern))[not tuning :: 2]
    for path in sorted(data.glob("mr/brain/*.gz")):
        if any(name in path.name for name in _TUNING_BRAINS) == tuning:
            yield path


def load(path: Path) -> tuple[Image, Spacing]:
    if path.parent.name == "spine":
        slices = [cv2.imread(str(each), cv2.IMREAD_GRAYSCALE) for each in sorted(path.glob("*.png"))]
        return np.array(slices, np.float32), Spacing(4, 0.6875, 0.6875)
    if path.suffix == ".gz":
        file = nibabel.Nifti1Image.from_filename(path)
        return np.asarray(file.dataobj, np.float32).T, Spacing(*map(float, file.header["pixdim"][3:0:-1]))
    several = path.parent.name in ("heart", "repeats") or path.name in (
        "siemens-enhanced",
        "siemens-mosaic",
        "uih-grid",
    )
    volume = read_volume(min(path.iterdir()) if several else path)
    return volume.voxels(), volume.spacing or Spacing(5, 1, 1)


def main(data: Path, tuning: bool) -> None:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for number, path in enumerate(series(data, tuning)):
        images, spacing = load(path)
        group = _GROUPS.get(path.parent.name, "phantoms and others")
        counts["series"][group] += 1
        if accused := named(images, spacing):
            print(f"{path.name} is accused of {accused}")
        counts["clean, accused"][group] += bool(accused)
        few = (
            images[np.linspace(0.25 * len(images), 0.75 * len(images), 5).astype(int)]
            if len(images) > 5
            else images
        )
        for kind, levels in FAULTS.items():
            for level in levels:
                found = named(getattr(mr_faults, kind)(few, level, np.random.default_rng(number)), spacing)
                counts[f"{kind} {level}, named"][group] += kind in found
                counts[f"{kind} {level}, given another name"][group] += bool(found.keys() - {kind})
        for kind in ("zipper", "spike"):
            faulty, middle = images.copy(), len(images) // 2
            faulty[[middle]] = getattr(mr_faults, kind)(
                images[[middle]], FAULTS[kind][0], np.random.default_rng(number)
            )
            counts[f"{kind} in one slice, placed"][group] += named(faulty, spacing).get(kind) == [middle]
        for feature, level in NORMAL:
            changed = getattr(mr_faults, feature)(few, level, np.random.default_rng(number))
            found = named(changed, spacing)
            counts[f"{feature} {level}, accused"][group] += bool(found)
            if found:
                print(f"{path.name} with {feature} {level} is accused of {[*found]}")
    groups = list(counts["series"])
    print("", *groups, "all", sep=" | ")
    for name, row in counts.items():
        if row.total() or "another" not in name:
            print(name, *(row[group] for group in groups), row.total(), sep=" | ")


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--tuning" in sys.argv)
