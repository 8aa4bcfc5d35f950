"""Reading the series that raters may be shown from the paths that a user gives."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from reconiq.errors import InvalidInput
from reconiq.ranking.exams import LeaveOut, Series, readable
from reconiq.ranking.making import check_showable
from reconiq.reading import Found, read
from reconiq.volume import Modality


@dataclass(frozen=True)
class Gatherer:
    """`modality` serves files that state none, and `text_free` is the user's word that pictures show no text."""

    modality: Modality | None
    text_free: bool
    leave_out: LeaveOut

    def series(
        self, paths: Sequence[Path], *, method: str = "", is_reference: bool = False
    ) -> Iterator[Series]:
        """Each series under the paths. Every other file goes to `leave_out` with its reason."""
        for found in read(paths, modality=self.modality):
            if found.volume is None:
                self.leave_out(str(found.source), found.report and found.report.reason)
                continue
            try:
                check_showable(found.volume, text_free=self.text_free)
            except InvalidInput as error:
                self.leave_out(str(found.source), error)
                continue
            series = Series(found, found.volume, is_reference, method, _name(found, paths))
            if readable(series, self.leave_out):
                yield series

    def references(self, paths: Sequence[Path]) -> list[Series]:
        found = self.distinct(self.series(paths, is_reference=True))
        if paths and not found:
            raise InvalidInput("none of the references could be used")
        return found

    def distinct(self, series: Iterable[Series]) -> list[Series]:
        kept: list[Series] = []
        for each in series:
            if (original := next(filter(each.is_same, kept), None)) is None:
                kept.append(each)
            elif original.source != each.source:
                self.leave_out(each.source, f"it is a copy of {original.source}")
        return kept


def besides(references: Sequence[Series], series: Iterable[Series]) -> list[Series]:
    """The series that are not references. A reference that lies among the scans must not compete with them."""
    return [each for each in series if not any(map(each.is_same, references))]


def _name(found: Found, roots: Sequence[Path]) -> tuple[str, ...]:
    """A file's folders under its root, then its name without suffixes and its stack. DICOM goes by its UIDs."""
    path = Path(found.source or "")
    for root in roots:
        if path.is_relative_to(root) and not found.instance_uids:
            inside = Path(str(path.relative_to(root)).lower().removesuffix(".gz"))
            return (*inside.parent.parts, f"{inside.stem} {found.stack}")
    return ()
