"""The modules of a CT phantom: which slices pass through each, and which of them suit a measure."""

from itertools import groupby
from typing import TYPE_CHECKING

from reconiq.cores import map_slices
from reconiq.errors import Absent, Unmeasurable
from reconiq.measures.common.scan import once_per_scan
from reconiq.measures.phantom.ct_section import Section, section_of
from reconiq.report import Module, ModuleKind

if TYPE_CHECKING:
    from reconiq.measures.ct.scan import CtScan

# A series that is long enough to hold several modules is examined at more places. The larger sample holds the smaller.
_SHORT_MM, _SHORT_SAMPLE, _LONG_SAMPLE = 50, 16, 48
_SAME_BASE_HU = 20  # Slices whose base materials differ by more than this belong to different modules.
_NAMES = {
    ModuleKind.UNIFORM: "uniform module",
    ModuleKind.INSERTS: "inserts",
    ModuleKind.POINT: "wire or bead",
}


def sections_of(scan: "CtScan", kind: ModuleKind | None = None) -> list[Section]:
    """The examined slices of a phantom, in order along the table. Raises `Absent` if none is of this kind."""
    sections = [each for each in _examined(scan) if kind in (None, each.kind)]
    if not sections:
        raise Absent(f"the slices show no {_NAMES.get(kind or ModuleKind.OTHER, 'such part of a phantom')}")
    return sections


def modules_of(scan: "CtScan") -> list[Module]:
    """Each run of slices of one kind, in the order in which the slices are stored."""
    stored = sorted(_examined(scan), key=lambda each: each.ct_slice.index)
    runs = groupby(stored, key=lambda each: each.kind)
    return [Module(kind.value, [each.ct_slice.index for each in run]) for kind, run in runs]


@once_per_scan
def plainest(scan: "CtScan") -> list[Section]:
    """The slices on which noise and water are measured. They are of one base material, and as plain as any.

    A bead or two, such as the ACR phantom's uniform module has, leave a slice plain enough.
    """
    sections = _examined(scan)
    if not sections:
        raise Unmeasurable("no slice shows enough of the phantom's material")
    for kinds in ([ModuleKind.UNIFORM], [ModuleKind.POINT], list(ModuleKind)):
        if chosen := [each for each in sections if each.kind in kinds]:
            break
    groups = [
        [each for each in chosen if abs(each.background_hu - one.background_hu) < _SAME_BASE_HU]
        for one in chosen
    ]
    # A stray slice, such as one through the lid, never stands for the phantom. Of the rest, water is preferred.
    most = max(map(len, groups))
    return min(
        (group for group in groups if 3 * len(group) >= most),
        key=lambda group: (round(abs(group[len(group) // 2].background_hu) / _SAME_BASE_HU / 2), -len(group)),
    )


@once_per_scan
def _examined(scan: "CtScan") -> list[Section]:
    spacing = scan.volume.spacing
    length_mm = len(scan.survey.occupied) * ((spacing and spacing.slice_mm) or _SHORT_MM)
    indices = scan.survey.sample(_LONG_SAMPLE if length_mm > _SHORT_MM else _SHORT_SAMPLE)
    _ = scan.pixel_mm  # A volume that is not axial CT is refused here, and not once on each thread.
    return [*filter(None, map_slices(lambda index: section_of(scan.segmented_slice(index)), indices))]
