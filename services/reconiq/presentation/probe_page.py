"""What a probe found, for one method or several, as one self-contained HTML file."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from reconiq.presentation.overlay import ARTEFACT_COLOUR, overlay
from reconiq.presentation.page import data_url, facts, template
from reconiq.probing.judging import compared
from reconiq.probing.results import NO_PROCESSING, Comparison, Probe, TaskResult
from reconiq.probing.structure import PICTURED, Place
from reconiq.probing.subjects import Subject
from reconiq.report import Measure
from reconiq.volume import FloatArray, Modality

Picture = NDArray[np.uint8]
_SIDE_PIXELS = 260  # of each picture
_TICK_PIXELS = 45


@dataclass(frozen=True)
class _Shown:
    """A place with its pictures, which are the whole slice, and then the input, output and change close up."""

    place: Place
    where: str
    contrast: str
    pictures: list[str]


def probe_html(result: Probe | Comparison) -> str:
    """The report of what `reconiq.probe` returned, as the text of an HTML file."""
    comparison = compared(result.trial, [result]) if isinstance(result, Probe) else result
    methods, plain = list(comparison.methods.values()), comparison[NO_PROCESSING]
    order = sorted(range(len(plain.tasks)), key=lambda k: (plain.tasks[k].task.diameter_mm, k))
    results = {each.name: [each.tasks[k] for k in order] for each in methods}
    subjects = plain.trial.subjects
    return template("probe.html").render(
        methods=methods,
        plain=plain,
        results=results,
        tasks=results[NO_PROCESSING],
        failed=comparison.failed,
        scans={each.name: [f"{len(each.images)} slices", *facts(each.volume)] for each in subjects},
        weakest={name: _weakest(tasks) for name, tasks in results.items()},
        lesions={name: [_lesion(each) for each in tasks] for name, tasks in results.items()},
        places={each.name: _worst(each) for each in methods},
        longest=max([1, *(each.merit.high for each in methods if each.merit)]),
        number=_number,
        scored=[],
        details=[],
        others=[],
    )


def _number(value: float, measure: Measure) -> str:
    return f"{value:z.{2 if measure.value < 10 else 1}f}"


def _weakest(tasks: list[TaskResult]) -> TaskResult | None:
    kept = [(each.contrast_kept.value, k) for k, each in enumerate(tasks) if each.contrast_kept]
    return tasks[min(kept)[1]] if kept else None


def _lesion(result: TaskResult) -> str | None:
    """The mean lesion after a method, on the grey scale of the lesion before it."""
    if result.lesion_before is None or result.lesion_after is None:
        return None
    reach = 1.1 * float(abs(result.lesion_before).max())
    return data_url(_picture(result.lesion_after, -reach, reach, side=96))


def _worst(method: Probe) -> list[_Shown]:
    places = method.structure.places[:PICTURED] if method.structure else ()
    return [_shown(place, method.trial.subjects[place.scan]) for place in places]


def _shown(place: Place, subject: Subject) -> _Shown:
    index = subject.indices[place.slice]
    where = f"{subject.name}, {subject.volume.label(index).name}, row {place.row}, column {place.column}"
    contrast = f"{place.contrast:+.0f} HU"
    if subject.modality is Modality.MR:
        contrast = (
            f"{place.contrast / np.percentile(subject.images[place.slice], 99):+.0%} of the brightest tissue"
        )
    contrast = contrast.replace("-", "−")
    whole = overlay(subject.volume, index, side_pixels=_SIDE_PIXELS)
    if (
        place.pictures is None or whole is None
    ):  # There is no picture of a slice that may show burned-in text.
        return _Shown(place, where, contrast, [])
    before, after, change = place.pictures
    scale = np.divide(whole.shape[:2], subject.images.shape[1:])
    centre, half = np.array([place.row, place.column]), len(before) / 2
    first, last = np.rint([centre - half, centre + half] * scale)[:, ::-1].astype(int).tolist()
    cv2.rectangle(whole, first, last, ARTEFACT_COLOUR, 2)
    # The window is fitted to the middle of the cut-out, so that a faint structure shows beside bone or air.
    middle = np.s_[:2, *[slice(len(before) * 3 // 8, len(before) * 5 // 8 + 1)] * 2]
    low, high = np.percentile(place.pictures[middle], [1, 99])
    margin, reach = 0.4 * (high - low), float(abs(change[middle[1:]]).max())
    window, tall = (low - margin, high + margin), subject.pixel_mm[0] / subject.pixel_mm[1]
    close = [
        _picture(before, *window, tall),
        _picture(after, *window, tall),
        _picture(change, -reach, reach, tall),
    ]
    return _Shown(place, where, contrast, [*map(data_url, [whole, *map(_pointed, close)])])


def _picture(
    values: FloatArray, black: float, white: float, tall: float = 1, side: int = _SIDE_PIXELS
) -> Picture:
    """`tall` is the height of a pixel over its width."""
    enlarged = cv2.resize(
        values.astype(np.float32), (side, round(side * tall)), interpolation=cv2.INTER_CUBIC
    )
    grey = np.interp(enlarged, [black, white], [0, 255]).round().astype(np.uint8)
    return np.dstack([grey] * 3)


def _pointed(picture: Picture) -> Picture:
    """The picture with a tick on each side, pointing at its middle."""
    row, column = np.floor_divide(picture.shape[:2], 2)
    for end in (np.s_[:_TICK_PIXELS], np.s_[-_TICK_PIXELS:]):
        picture[row - 1 : row + 2, end] = picture[end, column - 1 : column + 2] = ARTEFACT_COLOUR
    return picture
