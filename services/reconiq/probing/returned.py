"""A method's outputs for a kit: which image answers which, and whether they were mixed up on the way."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from reconiq.errors import InvalidInput
from reconiq.probing.judging import judge
from reconiq.probing.kit import Kit
from reconiq.probing.planting import Copy
from reconiq.probing.results import Probe
from reconiq.probing.tissue import windows_at
from reconiq.reading import Source, read
from reconiq.reading.reader import no_image
from reconiq.volume import Image, Mask, Modality, Volume

_SAME_PLACE_MM = 0.06  # A position may come back rounded to a tenth of a millimetre.
# Two series were processed differently if the method changed one by this factor more than the other. Runs of one
# method differ by a few percent, since the lesions are few and faint.
_MOST_DISPARITY = 1.25
_MARGIN_PIXELS = 8


class _Slice(NamedTuple):
    volume: Volume
    number: int


def judge_returned(kit: Kit, name: str, source: Source) -> Probe:
    """Judge the method whose outputs are in these files, folders or zips. A mix-up raises `InvalidInput`."""
    try:
        outputs = _Outputs(kit, source)
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error}") from error

    def output_of(copy: Copy) -> Image:
        try:
            return outputs.of(copy)
        except InvalidInput as error:
            raise InvalidInput(f"{name}: {error}") from error

    result = judge(kit.trial, output_of, name)
    if outputs.complaint:
        raise InvalidInput(f"{name}: {outputs.complaint}")
    return replace(result, notes=outputs.notes + result.notes)


class _Outputs:
    """The outputs by copy. They must be asked for in the trial's order, in which a scan's plain copy comes first."""

    def __init__(self, kit: Kit, source: Source) -> None:
        self._trial, self.notes, self.complaint = kit.trial, list[str](), ""
        self._slices = _sorted_by_position(kit, source, self.notes)
        self._own = {each.uid for each in kit.series.values()}

    def of(self, copy: Copy) -> Image:
        given = self._trial.given(copy)
        images = [self._image(copy, index, image) for index, image in enumerate(given)]
        if all(image is None for image in images):
            raise InvalidInput(f"the files for {copy.name} are the kit's own, and have not been processed")
        output = np.stack([own if image is None else image for image, own in zip(images, given, strict=True)])
        is_mr = self._trial.subjects[0].modality is Modality.MR
        if copy.task is None:
            output = _rescaled(output, _coarse(output), _coarse(given)) if is_mr else output
            self._plain, self._plain_given = output, given
            return output
        far = _far_from_lesions(given != self._plain_given)
        if is_mr:  # MR has no fixed scale, and a workstation may choose one for each series.
            output = _rescaled(output, output[far], self._plain[far])
        # The complaint waits until the end, because what `judge` says of a turned or moved image is more telling.
        self.complaint = self.complaint or self._mix_up(copy, output, given, far)
        return output

    def _image(self, copy: Copy, index: int, given: Image) -> Image | None:
        """The one output for a slice, if there is any but the kit's own image, which may lie beside it."""
        images: list[Image] = []
        for volume, number in self._slices[copy.name, index]:
            image = volume.image(number)
            if image.shape != given.shape:
                raise InvalidInput(
                    "the images came back as {} × {} pixels, and must stay {} × {}".format(
                        *image.shape, *given.shape
                    )
                )
            is_input = volume.series_uid in self._own and np.array_equal(image, given)
            if not is_input and not any(np.array_equal(image, other) for other in images):
                images.append(image)
        if len(images) > 1:
            raise InvalidInput(
                f"there are {len(images)} different outputs for {copy.name}; give each method a folder of its own"
            )
        return images[0] if images else None

    def _mix_up(self, copy: Copy, output: Image, given: Image, far: Mask) -> str:
        """What shows that this is not the same method's output for this copy, or else an empty string."""
        changes = [float(abs(each[far] - self._plain_given[far]).mean()) for each in (output, self._plain)]
        rounding = 0.5 if self._trial.subjects[0].modality is Modality.CT else 1.5
        if max(changes) > _MOST_DISPARITY * min(changes) + rounding:
            return (
                f"{copy.name} was not processed as scan{copy.subject + 1}-plain was: away from the lesions its pixels "
                "changed by {:.3g} on average, and those of the other by {:.3g}".format(*changes)
            )
        change = output - self._plain
        depth, planted = _depth(change, copy), _depth(given - self._plain_given, copy)
        least = max(2 * float(np.median(abs(change[:, ::4, ::4]))), 2)  # Less may be chance or rounding.
        if -depth * np.sign(planted) > max(abs(planted) / 2, least):
            return f"the lesions of {copy.name} came back inverted, as if it had changed places with the plain copy"
        others = [each for each in self._trial.copies if each.subject == copy.subject and each.task]
        other = max(others, key=lambda each: abs(_depth(change, each)))
        if abs(_depth(change, other)) > max(4 * abs(depth), least):
            return f"the output at the position of {copy.name} holds the lesions of {other.name}"
        return ""


def _sorted_by_position(kit: Kit, source: Source, notes: list[str]) -> dict[tuple[str, int], list[_Slice]]:
    """The images that lie at each slice of each copy. Every slice must have one."""
    found = list(read(source, modality=kit.trial.subjects[0].modality))
    if not any(each.volume for each in found):
        raise no_image(found)
    if any(each.passed_over for each in found):
        raise InvalidInput(
            "one series holds many images at each position; keep the position that each input has"
        )
    slots = [(name, index) for name, each in kit.series.items() for index in range(len(each.positions_mm))]
    slots_mm = np.concatenate([each.positions_mm for each in kit.series.values()])
    slices, strangers = defaultdict(list), 0
    for volume in filter(None, (each.volume for each in found)):
        strangers += len(volume)
        for number, position_mm in enumerate(volume.positions_mm or ()):
            nearest = int(abs(slots_mm - position_mm).argmin())
            if abs(slots_mm[nearest] - position_mm) <= _SAME_PLACE_MM:
                slices[slots[nearest]].append(_Slice(volume, number))
                strangers -= 1
        if volume.acquisition.lossy and not kit.trial.subjects[0].volume.acquisition.lossy:
            notes[:] = [
                "the outputs have been through lossy compression, which is judged as part of the method"
            ]
    if strangers > len(slices) < len(slots):
        raise InvalidInput(
            f"{strangers} images do not lie at this kit's table positions: they come from another kit or other scans, "
            "or were cut into other slices, or have lost their Image Position (Patient)"
        )
    if missing := list(dict.fromkeys(name for name, index in slots if (name, index) not in slices)):
        refusals = [each.report.reason for each in found if each.report and each.report.series_uid]
        raise InvalidInput(
            f"{len(slots) - len(slices)} of the {len(slots)} images are missing, from {', '.join(missing[:5])}"
            + (f" and {len(missing) - 5} more series" if missing[5:] else "")
            + (f"; a series could not be read: {refusals[0]}" if refusals else "")
        )
    if strangers:
        notes.append(f"{strangers} images that are not of this kit were left out")
    return slices


def _coarse(images: Image) -> Image:
    """Anatomy so coarse that no filter changes its contrast."""
    return np.stack([cv2.GaussianBlur(cv2.pyrDown(cv2.pyrDown(image)), (0, 0), 4) for image in images])


def _rescaled(images: Image, samples: Image, wanted: Image) -> Image:
    """The images with the gain and offset that give their `samples` the mean and spread of `wanted`."""
    gain = wanted.std(dtype=float) / max(samples.std(dtype=float), 1e-30)
    return (images * gain + wanted.mean(dtype=float) - gain * samples.mean(dtype=float)).astype(np.float32)


def _far_from_lesions(lesions: Mask) -> Mask:
    square = np.ones((2 * _MARGIN_PIXELS + 1,) * 2, np.uint8)
    return np.stack([cv2.dilate(each.view(np.uint8), square) == 0 for each in lesions])


def _depth(change: Image, copy: Copy) -> float:
    """The usual change at the centres of a copy's lesions."""
    return float(np.median(windows_at(change, copy.sites, (3, 3)).mean(axis=(1, 2))))
