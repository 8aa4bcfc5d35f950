"""Finding which series belong to one exam, and which of their slices are the same."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from reconiq.errors import InvalidInput
from reconiq.ranking.likeness import alike_groups, fits_better
from reconiq.ranking.pictures import digest
from reconiq.reading import Found
from reconiq.volume import Image, Volume

LeaveOut = Callable[[str, object], None]  # is told what was left out, and why


@dataclass(frozen=True, eq=False)
class Series:
    """A volume that raters may be shown.

    In a study, `method` made it, and `name` is its file's path under the method's folder, without suffixes.
    """

    found: Found
    volume: Volume
    is_reference: bool = False
    method: str = ""
    name: tuple[str, ...] = ()

    @property
    def source(self) -> str:
        return f"{self.found.source} [{self.found.stack}]" if self.found.stack else str(self.found.source)

    @property
    def middle(self) -> Image:
        return self.volume.image(len(self.volume) // 2)

    @cached_property
    def content(self) -> str:
        return digest("c", self.middle.tobytes())

    def is_same(self, other: "Series") -> bool:
        """Whether the two are one volume, which was named twice or copied."""
        slices = ((self.volume.image(at), other.volume.image(at)) for at in range(len(self.volume)))
        return (self.content, self.volume.shape) == (other.content, other.volume.shape) and all(
            np.array_equal(*both) for both in slices
        )


def identity(exam: Sequence[Series]) -> str:
    """The best clue to whose exam this is: the Patient ID's digest, else the study's UID, else a hash of a slice."""
    in_turn = sorted(exam, key=lambda each: not each.is_reference)
    clues = [each.found.patient for each in in_turn] + [each.found.study_uid for each in in_turn]
    return next(filter(None, clues), in_turn[0].content)


def exams_among(series: Sequence[Series], *, across_studies: bool = False) -> list[list[Series]]:
    """Group series by their DICOM study, and those that name none by what their middle slices show.

    With `across_studies`, pixels join DICOM studies too, because a method may write its output under new UIDs.
    """
    groups = DisjointSet(series)
    first: dict[object, Series] = {}
    by_shape = defaultdict(list)
    for each in series:
        groups.merge(each, first.setdefault(each.found.study_uid or each, each))
        by_shape[each.volume.modality, each.volume.units, each.volume.shape].append(each)
    for (*_, shape), alike in by_shape.items():
        if len(alike) < 2 or (all(each.found.study_uid for each in alike) and not across_studies):
            continue
        labels = alike_groups([each.middle for each in alike], in_stacks=shape[0] > 1)
        for label, each in zip(labels, alike, strict=True):
            groups.merge(each, first.setdefault((alike[0], label), each))
    exams = defaultdict(list)
    for each in series:
        exams[groups[each]].append(each)
    return list(exams.values())


def same_slices(
    anchor: Series, index: int, exam: Sequence[Series], *, named_alike: bool = False
) -> dict[Series, Image]:
    """Slice `index` of `anchor`, and of each other series the slice that lies there and shows the same anatomy."""
    own = anchor.volume.image(index)
    found = {anchor: own}
    for series in exam:
        volume = series.volume
        if series is not anchor and (at := _slice_at(volume, anchor.volume, index)) is not None:
            beside = [volume.image(near) for near in (at - 1, at + 1) if 0 <= near < len(volume)]
            if not fits_better(own, image := volume.image(at), beside):
                found[series] = image
    labels = alike_groups(list(found.values()), in_stacks=len(anchor.volume) > 1, named_alike=named_alike)
    return {each: found[each] for each, label in zip(found, labels, strict=True) if label == labels[0]}


def why_unmatched(series: Series, others: Sequence[Series]) -> str:
    """The likeliest reason that a series shares no slice with the others."""
    others = [each for each in others if each is not series]
    if not others and series.found.study_uid:
        return "its exam has no other series"
    if not others:
        return (
            f"no other file of its size ({' × '.join(map(str, series.volume.shape))}) shows the same anatomy"
        )
    alike = [each.volume for each in others if _alike(each.volume, series.volume)]
    if not alike:
        return "its matrix, pixel size or units are not those of the other series"
    if all(_slice_at(each, series.volume, at) is None for each in alike for at in range(len(series.volume))):
        return "its slices do not lie where those of the other series do"
    return "its slices do not show the same anatomy, in the same place, as those of the other series"


def readable(series: Series, leave_out: LeaveOut) -> bool:
    """Whether the slice by which a series is grouped can be decoded. One damaged file must not stop the rest."""
    try:
        return bool(series.content)
    except InvalidInput as error:
        leave_out(series.source, error)
        return False


def _alike(a: Volume, b: Volume) -> bool:
    sizes = [(each.spacing.row_mm, each.spacing.column_mm) for each in (a, b) if each.spacing]
    return (a.modality, a.units, a.shape[1:]) == (b.modality, b.units, b.shape[1:]) and (
        len(sizes) < 2 or np.allclose(sizes[0], sizes[1], rtol=0.005)
    )


def _slice_at(source: Volume, like: Volume, index: int) -> int | None:
    """The index of the slice of `source` that lies where slice `index` of `like` does, if there is one."""
    if not _alike(source, like):
        return None
    if source.positions_mm and like.positions_mm:
        gaps_mm = np.abs(np.subtract(source.positions_mm, like.positions_mm[index]))
        reach_mm = min(source.thickness_mm or 1, like.thickness_mm or 1) / 2
        return int(gaps_mm.argmin()) if gaps_mm.min() <= reach_mm else None
    return index if len(source) == len(like) else None
