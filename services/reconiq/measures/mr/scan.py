"""An MR series as its measures receive it. Its signal has no fixed scale, and it may lie in any plane."""

from typing import NamedTuple

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.common.scan import Scan, once_per_scan
from reconiq.measures.mr.slices import Air, MrSlice, segment
from reconiq.measures.phantom.mr_recognition import phantom_outline
from reconiq.measures.phantom.outline import Outline
from reconiq.report import Anatomy, Site
from reconiq.volume import THICKEST_SLICE_MM, FloatArray, Image

_SAMPLED_SLICES = 5
_PHANTOM_SHARE = (
    0.4  # A phantom may have several slices that are mostly plastic, and so do not look like one.
)

# A volume is reformatted only if the results would look like acquired slices. So its slices may be at most this
# many pixels apart, and there must be at least this many of them. Both limits are our choice.
_LONGEST_STEP_PIXELS = 1.6
_FEWEST_SLICES = 64
_MOST_SLICES = 4096  # A longer reformat would be over the limit on an image's side.


class Reformat(NamedTuple):
    """A (slice, pixel) image at right angles to the acquired slices, with its spacing along those two axes."""

    image: Image
    pixel_mm: tuple[float, float]


class MrScan(Scan):
    """An MR series, with the segmented slices that its measures share."""

    @once_per_scan
    def slice_at(self, index: int) -> MrSlice:
        """Any readable slice, segmented and in the standard pose."""
        return segment(index, self.survey.upright(self.survey.image(index)))

    @property
    def slices(self) -> list[MrSlice]:
        """A few slices with tissue, spread evenly through the series. Raises `Unmeasurable` if there are none."""
        sampled = map(self.slice_at, self.survey.sample(_SAMPLED_SLICES))
        if not (slices := [each for each in sampled if each.tissue.any()]):
            raise Unmeasurable("the images are blank or hold only noise, so no patient is in view")
        return slices

    @once_per_scan
    def phantom_in(self, index: int) -> Outline | None:
        """The outline of a phantom on the cells of a slice, or None if the slice does not look like one."""
        row_mm, column_mm = self.pixel_mm if self.volume.spacing else (1, 1)
        return phantom_outline(self.slice_at(index), row_mm / column_mm)

    @property
    def anatomy(self) -> Anatomy:
        """A phantom if enough of the sampled slices look like one. The parts of a patient are not told apart."""
        votes = [self.phantom_in(index) is not None for index in self.survey.sample(_SAMPLED_SLICES)]
        return Anatomy.PHANTOM if votes and np.mean(votes) >= _PHANTOM_SHARE else Anatomy.UNKNOWN

    @property
    def air(self) -> Air:
        """What most of the sampled slices hold outside the patient."""
        kinds = [each.background for each in self.slices]
        return max(Air, key=kinds.count)

    @property
    def pixel_mm(self) -> tuple[float, float]:
        """The (row, column) spacing in the standard pose. Raises `Unmeasurable` if it is not known."""
        if not self.volume.spacing:
            raise Unmeasurable("the pixel spacing is not known")
        return self.survey.pose.pixel_mm(self.volume.spacing)

    @property
    def thickness_mm(self) -> float:
        """The slice thickness. Files such as NIfTI state none, and the distance between slices then stands in."""
        step_mm = self.volume.spacing.slice_mm if self.volume.spacing else None
        if self.volume.thickness_mm is None and step_mm and step_mm <= THICKEST_SLICE_MM:
            return round(step_mm, 4)
        return super().thickness_mm

    def sites(self, index: int, points: FloatArray) -> list[Site]:
        """Convert (point, 2) pixel rows and columns in the standard pose to sites in the stored slice `index`."""
        return self.survey.pose.sites(index, points, self.volume.shape[1:])

    def reformats(self, guides: list[int], per_plane: int) -> list[Reformat]:
        """Reformat `per_plane` images in each of the two other planes, without interpolation.

        The list is empty unless the volume is nearly isotropic and has no damaged slice. The images are placed
        at even quantiles of the signal in the slices whose indices are `guides`, so they cross the patient.
        """
        volume, survey = self.volume, self.survey
        if not (volume.spacing and (step_mm := volume.spacing.slice_mm)):
            return []
        pixel_mm = survey.pose.pixel_mm(volume.spacing)
        whole = _FEWEST_SLICES <= len(survey.indices) == len(volume) <= _MOST_SLICES
        if step_mm > _LONGEST_STEP_PIXELS * min(pixel_mm) or not whole:
            return []
        signal = sum(np.maximum(survey.upright(survey.image(index)), 0) for index in guides)
        quantiles = (np.arange(per_plane) + 0.5) / per_plane
        cumulative = (np.cumsum(np.sum(signal, axis=axis, dtype=np.float64)) for axis in (1, 0))
        rows, columns = (np.searchsorted(total, quantiles * total[-1]) for total in cumulative)
        # Lines are taken from one slice at a time, since the volume need not fit in memory.
        images = map(survey.upright, map(volume.image, survey.indices))
        lines = [(image[rows], image[:, columns].T) for image in images]
        return [
            Reformat(image, (round(step_mm, 5), along_mm))
            for plane, along_mm in zip(zip(*lines, strict=True), pixel_mm[::-1], strict=True)
            for image in np.stack(plane, axis=1)
        ]
