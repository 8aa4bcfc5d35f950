"""A CT series as its measures receive it: the sampled slices, and the physics that the measures share."""

from dataclasses import replace

import numpy as np

from reconiq.borrowed import LentResolution
from reconiq.cores import map_slices
from reconiq.errors import Unmeasurable
from reconiq.measures.common.scan import Scan, once_per_scan
from reconiq.measures.common.survey import Background
from reconiq.measures.ct.anatomy import classify
from reconiq.measures.ct.clipping import ceiling_hu, check_headroom, with_clipped_marked
from reconiq.measures.ct.compression import check_noise_survived, check_ratio
from reconiq.measures.ct.diameter import slice_diameter_mm
from reconiq.measures.ct.edges import Outline, is_cut_off, trace_outlines
from reconiq.measures.ct.faint import EDGE_PRESERVING_KURTOSIS, faint_resolution
from reconiq.measures.ct.lent import lent_resolution
from reconiq.measures.ct.noise import (
    HEAVY_DENOISING_KURTOSIS,
    NoiseSpectrum,
    measure_noise,
    measure_plain_noise,
)
from reconiq.measures.ct.patches import Patches, lung_patches
from reconiq.measures.ct.resolution import Resolution, checked_against_noise, measure_resolution
from reconiq.measures.ct.scale import check_scale, off_scale_slices
from reconiq.measures.ct.segmentation import segment
from reconiq.measures.ct.skin_slope import NextSlices
from reconiq.measures.ct.slices import FLOOR_HU, CtSlice
from reconiq.measures.phantom.ct_modules import modules_of, plainest
from reconiq.measures.phantom.ct_section import Section
from reconiq.report import Anatomy, Module
from reconiq.volume import FloatArray, Image, Plane, Units

SAMPLED_SLICES = 16  # This number is our choice, which trades the width of the intervals against time.
# The threshold for tissue is halfway from air to water.
_AIR = Background(floor=FLOOR_HU, tissue_above=FLOOR_HU + 500, off_scale=off_scale_slices)
# These limits are our choice. They catch a wrong unit or a projection, and are not a validated range.
_SMALLEST_MATRIX = 32
_SMALLEST_PIXEL_MM, _LARGEST_PIXEL_MM = 0.05, 4
_THICKEST_SLICE_MM = 40
_WIDEST_FIELD_MM = 2500  # A reformat of the whole body is shorter, and the work grows with the field's area.
_FURTHEST_NEXT_SLICE_MM = 10  # A slice that is further away says little of how the skin slopes.


class CtScan(Scan):
    """A CT series. Each property is computed once, when first needed, and may raise `Unmeasurable`."""

    @property
    def background(self) -> Background | None:
        return _AIR if self.volume.units is Units.HU else None

    def check_values(self) -> None:
        _ = self.ceiling_hu

    @property
    @once_per_scan
    def ceiling_hu(self) -> float | None:
        """The level at which bone and contrast are clipped, if any. This raises unless the rest is in HU."""
        if self.volume.units is not Units.HU:
            return None
        check_scale(self.survey.samples)
        return ceiling_hu(self.survey.samples)

    @property
    @once_per_scan
    def anatomy(self) -> Anatomy:
        try:
            return classify(self._sampled)
        except Unmeasurable:
            return Anatomy.UNKNOWN

    @property
    @once_per_scan
    def pixel_mm(self) -> tuple[float, float]:
        """The (row, column) spacing in the standard pose. This raises unless the volume is axial CT in HU."""
        pixel_mm = self.any_plane_pixel_mm
        if self.is_reformat:
            raise Unmeasurable(f"needs axial slices, and these are {self.volume.plane}")
        return pixel_mm

    @property
    def is_reformat(self) -> bool:
        """Whether the slices are known not to be axial."""
        return self.volume.plane not in (Plane.AXIAL, Plane.UNKNOWN)

    @property
    @once_per_scan
    def any_plane_pixel_mm(self) -> tuple[float, float]:
        """The same as `pixel_mm`, for the measures that a reformat gets too."""
        volume = self.volume
        if volume.units is Units.DISPLAY:
            raise Unmeasurable("a displayed image holds no HU values")
        if volume.units is not Units.HU:
            raise Unmeasurable("needs CT in HU")
        if volume.spacing is None:
            raise Unmeasurable(
                "the pixel spacing is not stated, and is never guessed; give it with --spacing"
            )
        self.check_values()
        if min(volume.rows, volume.columns) < _SMALLEST_MATRIX:
            raise Unmeasurable(f"a matrix of {volume.rows} × {volume.columns} is too small")
        pixel_mm = self.survey.pose.pixel_mm(volume.spacing)
        if not all(_SMALLEST_PIXEL_MM <= size <= _LARGEST_PIXEL_MM for size in pixel_mm):
            raise Unmeasurable(
                f"needs pixels of {_SMALLEST_PIXEL_MM} to {_LARGEST_PIXEL_MM} mm; check the spacing and its unit"
            )
        field_mm = max(volume.rows * volume.spacing.row_mm, volume.columns * volume.spacing.column_mm)
        if field_mm > _WIDEST_FIELD_MM:
            raise Unmeasurable(f"a field of {field_mm:.0f} mm is too wide; check the spacing and its unit")
        if (volume.thickness_mm or 0) > _THICKEST_SLICE_MM:
            raise Unmeasurable(f"a slab of {volume.thickness_mm:g} mm is too thick to measure as a slice")
        return pixel_mm

    @property
    @once_per_scan
    def slices(self) -> list[CtSlice]:
        """The segmented slices that the measures are taken on.

        They are spread evenly along a patient, and along the plainest module of a phantom.
        """
        if self.anatomy is Anatomy.PHANTOM:
            # A foam insert is no lung, and must not give a patient's lung measures.
            slices = [each.ct_slice for each in self._plain_sections]
            return [replace(each, lung=np.zeros_like(each.lung)) for each in slices]
        return self._sampled

    @property
    def modules(self) -> list[Module]:
        return modules_of(self) if self.anatomy is Anatomy.PHANTOM else []

    @property
    def _plain_sections(self) -> list[Section]:
        by_index = {each.ct_slice.index: each for each in plainest(self)}
        return [by_index[index] for index in self.survey.sample(SAMPLED_SLICES, [*by_index])]

    @property
    @once_per_scan
    def _sampled(self) -> list[CtSlice]:
        return self._segmented(self.survey.sample(SAMPLED_SLICES))

    @property
    @once_per_scan
    def lung_slices(self) -> list[CtSlice]:
        """The slices to cut lung patches from. If under half of `slices` show lung, the lungs are sampled anew."""
        with_lung = [position for position, ct_slice in enumerate(self.slices) if ct_slice.lung.any()]
        occupied = self.survey.occupied
        if not 0 < len(with_lung) < len(self.slices) / 2:
            return self.slices
        # The new sample lies between the nearest sampled slices without lung, above and below the lungs.
        bounds = [-1, *(occupied.index(ct_slice.index) for ct_slice in self.slices), len(occupied)]
        among = occupied[bounds[with_lung[0]] + 1 : bounds[with_lung[-1] + 2]]
        return self._segmented(self.survey.sample(SAMPLED_SLICES // 2, among))

    @property
    @once_per_scan
    def outlines(self) -> list[list[Outline]]:
        """The outlines of the body in each of `slices`."""
        return [trace_outlines(ct_slice) for ct_slice in self.slices]

    @property
    @once_per_scan
    def own_resolution(self) -> Resolution:
        """The MTF of the skin's edge in this series."""
        check_ratio(self.volume.acquisition)
        skin = measure_resolution(self.outlines, max(self.pixel_mm), self._next_slices())
        try:
            return checked_against_noise(skin, self.noise)
        except Unmeasurable:
            return skin

    @property
    def lent_resolution(self) -> LentResolution | None:
        """The loan that stands in for `own_resolution`, if that gives no f50 and one was lent."""
        _ = self.pixel_mm  # A volume that is not axial CT is refused, whatever is lent to it.
        try:
            _ = self.own_resolution.f50_per_mm
        except Unmeasurable:
            return self.borrowed.resolution
        return None

    @property
    @once_per_scan
    def resolution(self) -> Resolution:
        """The MTF at a high contrast, from this series' skin or else borrowed."""
        return lent_resolution(lent) if (lent := self.lent_resolution) else self.own_resolution

    def resolution_loan(self, measure: str) -> dict[str, str]:
        """The `borrowed` of a finding whose measure rests on `resolution`. It is empty if nothing was borrowed."""
        return {measure: lent.source} if (lent := self.lent_resolution) else {}

    @property
    @once_per_scan
    def noise(self) -> NoiseSpectrum:
        """The NPS in lean tissue, or in the base material of a phantom."""
        check_ratio(self.volume.acquisition)
        if self.anatomy is Anatomy.PHANTOM:
            noise = measure_plain_noise([each.only_plain for each in self._plain_sections])
        else:
            cut_off = is_cut_off([outline for each in self.outlines for outline in each])
            noise = measure_noise(self.slices, cut_off)
        check_noise_survived(self.volume.acquisition, noise.kurtosis)
        check_headroom(self.ceiling_hu, noise.noise_hu.value, len(self.slices))
        return noise

    @property
    @once_per_scan
    def faint_resolution(self) -> Resolution:
        """The MTF of a low-contrast lesion, which d′ uses."""
        return faint_resolution(self.resolution, self.noise, EDGE_PRESERVING_KURTOSIS)

    @property
    @once_per_scan
    def nodule_resolution(self) -> Resolution:
        """The MTF of a lung nodule. It stands well above the noise, so only heavy denoising blurs it more."""
        skin = self.resolution
        try:
            return faint_resolution(skin, self.noise, HEAVY_DENOISING_KURTOSIS)
        except Unmeasurable:
            return skin

    @property
    @once_per_scan
    def diameters_mm(self) -> FloatArray:
        """(slice, 2): the water-equivalent diameter as seen, and with the truncated tissue restored."""
        return np.array([slice_diameter_mm(*given) for given in zip(self.slices, self.outlines, strict=True)])

    def patches(self, count: int) -> Patches:
        """Cut about `count` patches of lung."""
        return lung_patches(self.lung_slices, count)

    def _next_slices(self) -> NextSlices | None:
        """The slice beside each of `slices`, or None if the series has no close slices of a known thickness."""
        order, spacing, thickness_mm = self.survey.indices, self.volume.spacing, self.volume.thickness_mm
        step_mm = spacing.slice_mm if spacing else None
        if len(order) < 2 or not thickness_mm or not step_mm or step_mm > _FURTHEST_NEXT_SLICE_MM:
            return None
        following = dict(zip(order, [*order[1:], order[-2]], strict=True))

        def beside_skin(position: int) -> list[Image]:
            pixels = [outline.pixels[outline.skin] for outline in outlines[position]]
            index = following[self.slices[position].index]
            return [self.survey.upright_pixels(index, np.concatenate(pixels))] if pixels else []

        outlines = self.outlines
        hu = [each for found in map_slices(beside_skin, range(len(outlines))) for each in found]
        return NextSlices(hu, round(thickness_mm / step_mm, 3))

    def _segmented(self, indices: list[int]) -> list[CtSlice]:
        _ = self.pixel_mm  # A volume that is not axial CT is refused here, and not once on each thread.
        return map_slices(self.segmented_slice, indices)

    @once_per_scan
    def segmented_slice(self, index: int) -> CtSlice:
        """One slice of any plane, in the standard pose."""
        ct_slice = segment(index, self.survey.upright(self.survey.image(index)), self.any_plane_pixel_mm)
        return with_clipped_marked(ct_slice, self.ceiling_hu)
