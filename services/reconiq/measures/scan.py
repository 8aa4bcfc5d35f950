"""The sampled slices of one axial CT series, and the physical measurements that its measures share."""

from functools import cached_property

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.diameter import slice_diameter_mm
from reconiq.measures.edges import Outline, trace_outlines
from reconiq.measures.faint import EDGE_PRESERVING, faint_resolution
from reconiq.measures.noise import BLOTCHY, NoiseSpectrum, measure_noise
from reconiq.measures.patches import Patches, lung_patches
from reconiq.measures.resolution import Resolution, measure_resolution
from reconiq.measures.section import Section
from reconiq.measures.survey import SAMPLED_SLICES, Survey
from reconiq.volume import FloatArray


class Scan:
    """Each property is worked out once, and raises `Unmeasurable` if it cannot be."""

    def __init__(self, survey: Survey) -> None:
        if survey.obstacle:
            raise Unmeasurable(survey.obstacle)
        self.survey = survey
        self.sections = survey.sections(survey.sample(SAMPLED_SLICES))
        self.pixel_mm = self.sections[0].pixel_mm

    @property
    def thickness_mm(self) -> float:
        if self.survey.volume.thickness_mm is None:
            raise Unmeasurable("the slice thickness is not stated; give three numbers with --spacing")
        return round(self.survey.volume.thickness_mm, 4)

    @cached_property
    def outlines(self) -> list[list[Outline]]:
        return [trace_outlines(section) for section in self.sections]

    @cached_property
    def resolution(self) -> Resolution:
        return measure_resolution(self.outlines, max(self.pixel_mm))

    @cached_property
    def noise(self) -> NoiseSpectrum:
        return measure_noise(self.sections)

    @cached_property
    def faint_resolution(self) -> Resolution:
        return faint_resolution(self.resolution, self.noise, EDGE_PRESERVING)

    @cached_property
    def nodule_resolution(self) -> Resolution:
        """A lung nodule stands well above the noise, so only heavy denoising blurs it more than the skin."""
        skin = self.resolution
        try:
            return faint_resolution(skin, self.noise, BLOTCHY)
        except Unmeasurable:
            return skin

    @cached_property
    def diameters_mm(self) -> FloatArray:
        """(slice, 2): as seen, and with what the field of view cuts off restored."""
        return np.array(
            [slice_diameter_mm(*given) for given in zip(self.sections, self.outlines, strict=True)]
        )

    @cached_property
    def lung_sections(self) -> list[Section]:
        """The sampled slices or, if the lungs fill under half of a long series, a closer sample of them."""
        hits = [place for place, section in enumerate(self.sections) if section.lung.any()]
        occupied = self.survey.occupied
        if not 0 < len(hits) < len(self.sections) / 2:
            return self.sections
        bounds = [-1, *(occupied.index(section.index) for section in self.sections), len(occupied)]
        among = occupied[bounds[hits[0]] + 1 : bounds[hits[-1] + 2]]
        return self.survey.sections(self.survey.sample(SAMPLED_SLICES // 2, among))

    def patches(self, count: int) -> Patches:
        return lung_patches(self.lung_sections, count)
