"""Keeping a compressed stack's slices decoded while it is being scored."""

from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from reconiq.reading.dicom.volumes import FrameSlices
from reconiq.reading.limits import MIB
from reconiq.volume import Slices, Volume

MOST_KEPT_BYTES = 256 * MIB  # This is 512 slices of 512 × 512. Any others are decoded again when asked for.


def decoded_once(volume: Volume) -> Volume:
    """The same volume, which holds on to each slice that it has decompressed for as long as it lives.

    Every slice is screened before the measures choose their sample, and a series that borrows is scored twice.
    Plain pixels are not kept, because reading them again is quicker than finding fresh memory for them.
    """
    slices = volume.slices
    if isinstance(slices, FrameSlices) and any(frame.pixels.is_compressed for frame in slices.frames):
        return replace(volume, slices=_KeptSlices(slices))
    return volume


class _KeptSlices:
    def __init__(self, slices: Slices) -> None:
        self._slices = slices
        self._kept: dict[int, NDArray[Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _KeptSlices, (self._slices,)  # Another process decodes its own.

    def __len__(self) -> int:
        return len(self._slices)

    def __getitem__(self, index: int) -> NDArray[Any]:
        if (image := self._kept.get(index)) is None:
            image = self._slices[index]
            if (len(self._kept) + 1) * image.nbytes <= MOST_KEPT_BYTES:
                image.flags.writeable = False
                self._kept[index] = image
        return image
