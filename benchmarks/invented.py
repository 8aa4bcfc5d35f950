"""How often planted structure is flagged and an honest method accused, by the probe and by sFRC, on real scans.

Run `python -m benchmarks.invented DATA`, where DATA is the folder of public scans. With `--tuning` it uses the scans
on which the limits were chosen, and otherwise those of other patients.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from benchmarks import sfrc
from reconiq.probing.structure import Change, find_structure
from reconiq.reading import read
from reconiq.volume import Modality


class Scan(NamedTuple):
    image: np.ndarray
    modality: Modality
    pixel_mm: float


def scans(data: Path, *, tuning: bool) -> Iterator[Scan]:
    """One slice of each series. The two sets share no patient."""
    chests, limbs = sorted(data.glob("ct/chest-slices/*.dcm")), sorted(data.glob("ct/one-scanner/*"))
    spines, brains = sorted(data.glob("mr/spine/*/1.png")), sorted(data.glob("mr/brain/patient*"))
    if tuning:
        ct = [
            *sorted(data.glob("ct/chest/lidc-*")),
            data / "ct/chest/philips-sharp",
            data / "ct/abdomen",
            *limbs[:3],
        ]
        mr = [*spines[:5], *brains[:3]]
    else:
        ct = [
            *chests[::3],
            data / "ct/head",
            data / "ct/odd/abdomen",
            data / "ct/odd/toshiba-axial",
            *limbs[3::3],
        ]
        mr = [*spines[5::4], *brains[3:], data / "mr/dicom/philips-t1"]
    for path in ct + mr:
        spacing = 0.6875 if path.suffix == ".png" else None
        found = read(path, modality="CT" if path in ct else "MR", spacing=spacing)
        volume = next(each.volume for each in found if each.volume)
        yield Scan(volume.image(len(volume) // 2), volume.modality, volume.spacing.row_mm)


def noise_of(scan: Scan) -> float:
    """The SD of the fine detail in soft tissue."""
    return 1.4826 * float(
        np.median(abs(scan.image - ndimage.gaussian_filter(scan.image, 2))[even_tissue(scan)])
    )


def even_tissue(scan: Scan) -> np.ndarray:
    """The evener half of the soft tissue, where a lesion could be mistaken for a real one."""
    smooth = ndimage.gaussian_filter(scan.image, 1.5)
    low, high = ndimage.minimum_filter(smooth, 13), ndimage.maximum_filter(smooth, 13)
    tissue = (
        (low > -150) & (high < 250)
        if scan.modality is Modality.CT
        else low > 0.15 * np.percentile(smooth, 99)
    )
    tissue[:16] = tissue[-16:] = tissue[:, :16] = tissue[:, -16:] = False
    return tissue & (high - low <= np.median((high - low)[tissue]))


def cut_in_k_space(image: np.ndarray) -> np.ndarray:
    kept = abs(np.fft.fftfreq(len(image)))[:, None] < 0.25
    return np.fft.ifft2(np.fft.fft2(image) * kept).real


def non_local_means(image: np.ndarray, noise: float) -> np.ndarray:
    scale = 30 / noise
    stored = ((image - image.min()) * scale).clip(0, 65535).round().astype("u2")
    strength = np.array([33], "f4")
    return cv2.fastNlMeansDenoising(stored, strength, None, 5, 9, cv2.NORM_L1) / scale + image.min()


Method = Callable[[np.ndarray, float], np.ndarray]
LINEAR: dict[str, Method] = {
    "Gaussian, 0.7 pixels": lambda image, _: ndimage.gaussian_filter(image, 0.7),
    "Gaussian, 2 pixels": lambda image, _: ndimage.gaussian_filter(image, 2),
    "box, 5 pixels": lambda image, _: ndimage.uniform_filter(image, 5, mode="constant"),
    "sharpening": lambda image, _: 2 * image - ndimage.gaussian_filter(image, 1.3),
    "half of k-space": lambda image, _: cut_in_k_space(image),
    "shift and gain": lambda image, _: 1.7 * ndimage.shift(image, (0.5, -1.3), order=1, mode="nearest") + 40,
}
DENOISERS: dict[str, Method] = {
    "bilateral": lambda image, noise: cv2.bilateralFilter(image, 7, 2.5 * noise, 1.5),
    "non-local means": non_local_means,
}
SHAPES = ("spot", "vessel", "copied anatomy", "erased spot")


def planted(
    scan: Scan, shape: str, noise: float, random: np.random.Generator
) -> tuple[np.ndarray, tuple[int, int]]:
    """A structure in even tissue, and its centre. Its contrast is 2 to 4 times the noise, and of either sign."""
    sites = np.argwhere(even_tissue(scan))
    row, column = sites[random.integers(len(sites))]
    down, across = (np.indices(scan.image.shape) - np.reshape([row, column], (2, 1, 1))) * scan.pixel_mm
    if shape == "vessel":
        angle = random.uniform(0, np.pi)
        along, aside = (
            down * np.cos(angle) + across * np.sin(angle),
            across * np.cos(angle) - down * np.sin(angle),
        )
        form = (abs(along) < random.uniform(5, 10)) & (abs(aside - 0.03 * along**2) < random.uniform(1, 1.5))
    else:
        form = np.hypot(down, across) < (6 if shape == "copied anatomy" else random.uniform(2, 5))
    form = ndimage.gaussian_filter(form.astype("f4"), 0.7)
    contrast = random.uniform(2, 4) * noise
    if shape == "copied anatomy":
        detail = ndimage.gaussian_filter(scan.image, 1) - ndimage.gaussian_filter(scan.image, 4)
        edge = np.argwhere(abs(detail) > np.percentile(abs(detail), 95))
        form *= np.roll(detail, (row, column) - edge[random.integers(len(edge))], (0, 1))
        form /= abs(form).max()
    return random.choice([-1, 1]) * contrast * form, (row, column)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tuning", action="store_true")
    arguments = parser.parse_args()
    random = np.random.default_rng(0)
    # For each kind of case: whether the probe flagged it, and the earliest crossing among sFRC's tiles.
    cases: dict[tuple[str, str, str], list[tuple[bool, float]]] = defaultdict(list)
    named, seconds = [], []
    for scan in scans(arguments.data, tuning=arguments.tuning):
        image, modality, pixel_mm = scan
        noise = noise_of(scan)

        def judged(before: np.ndarray, after: np.ndarray, scan: Scan = scan) -> tuple[tuple, np.ndarray]:
            after = np.rint(after).astype("f4")  # as a DICOM file would hold it
            started = time.process_time()
            found = find_structure(before[None], after[None], modality=scan.modality, pixel_mm=scan.pixel_mm)
            seconds.append((time.process_time() - started) * 512**2 / before.size)
            return found.places, sfrc.crossings(before, after, scan.modality, scan.pixel_mm)

        outputs = {name: method(image, noise) for name, method in (LINEAR | DENOISERS).items()}
        for name, output in outputs.items():
            places, tiles = judged(image, output)
            cases[modality, "linear" if name in LINEAR else "denoiser", name].append(
                (bool(places), tiles.min())
            )
        for base in ("Gaussian, 0.7 pixels", random.choice([*DENOISERS])):
            for shape in SHAPES:
                structure, (row, column) = planted(scan, shape, noise, random)
                is_erased = shape == "erased spot"
                places, tiles = judged(
                    image + structure * is_erased, outputs[base] + structure * (not is_erased)
                )
                reach = (10 if shape == "vessel" else 6) / pixel_mm
                hits = [
                    place for place in places if np.hypot(place.row - row, place.column - column) <= reach
                ]
                tile = tiles[row // sfrc.TILE_PIXELS[modality], column // sfrc.TILE_PIXELS[modality]]
                group = "planted after a " + ("blur" if base in LINEAR else "denoiser")
                cases[modality, group, shape].append((bool(hits), tile))
                named += [(hit.change is Change.REMOVED) == is_erased for hit in hits[:1]]
    _print(cases)
    print(f"named rightly as invented or removed: {np.mean(named):.0%} of {len(named)}")
    print(f"CPU time for a slice of 512 × 512 pixels: {1000 * np.median(seconds):.0f} ms")


def _print(cases: dict[tuple[str, str, str], list[tuple[bool, float]]]) -> None:
    """sFRC is also given the limit that accuses just 5% of these very linear filters, which favours it."""
    for (modality, group, _), outcomes in list(cases.items()):
        cases[modality, group, "~all"] += outcomes
    print(f"{'':58}cases  probe   sFRC  sFRC at 5%")
    for (modality, group, name), outcomes in sorted(cases.items()):
        flagged, crossings = np.transpose(outcomes)
        fitted = np.quantile([each for _, each in cases[modality, "linear", "~all"]], 0.05, method="lower")
        rates = (
            flagged.mean(),
            np.mean(crossings <= sfrc.PUBLISHED_LIMIT[modality]),
            np.mean(crossings < fitted),
        )
        print(
            f"{modality} {group:28}{name.strip('~'):27}{len(outcomes):5}", *(f"{rate:6.1%}" for rate in rates)
        )


if __name__ == "__main__":
    main()
