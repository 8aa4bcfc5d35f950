"""A study's slices, from each method's reconstructions of the same scans."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from reconiq.errors import InvalidInput
from reconiq.measures.scans import scan_of
from reconiq.ranking.exams import LeaveOut, Series, exams_among, identity, same_slices, why_unmatched
from reconiq.ranking.gathering import Gatherer, besides
from reconiq.ranking.making import shown_alike
from reconiq.ranking.studies.organising import Slice

REFERENCE = ""  # the `method` of a reference


def gather(
    gatherer: Gatherer, methods: Mapping[str, Sequence[Path]], references: Sequence[Path]
) -> list[Series]:
    """The references and every method's series. A reference in a method's folder is not that method's work."""
    series = clean = gatherer.references(references)
    for method, paths in methods.items():
        if not (found := gatherer.distinct(gatherer.series(paths, method=method))):
            raise InvalidInput(f"none of the scans of {method} could be used")
        # A method that holds nothing but references, such as full dose, was entered on purpose.
        series = series + (besides(clean, found) or found)
    if len({each.volume.modality for each in series}) > 1:
        raise InvalidInput("the scans are both CT and MR; make a study of each")
    return series


def slices_of(
    series: Sequence[Series], count: int, subject_of: Callable[[str], str], leave_out: LeaveOut
) -> Iterator[Slice]:
    """Up to `count` slices of each scan. A slice is kept only if every method has it, and the references if any.

    Whatever is not kept is passed to `leave_out`, with the reason.
    """
    roles = sorted(dict.fromkeys(each.method for each in series), key=lambda role: role != REFERENCE)
    by_name = defaultdict(list)
    for each in series:
        by_name[each.name].append(each)
    named = [same for name, same in by_name.items() if name and sorted(roles) == sorted(_methods(same))]
    placed = {each for same in named for each in same}
    exams = named + exams_among([each for each in series if each not in placed], across_studies=True)
    folders = {each.name[:-1] for each in series if each.name and each.method == roles[0]}
    owners: dict[object, str] = {}
    for exam in exams:
        anchors = [each for each in exam if each.method == roles[0]]
        if missing := [role for role in roles if role not in _methods(exam)]:
            leave_out(_sources(exam), f"nothing from {_in_words(missing)} has the same size and anatomy")
            continue
        # Files without headers that lie in a folder of their own are one patient's.
        folder = len(folders) > 1 and anchors[0].name[:-1]
        subject = subject_of(owners.setdefault(folder or anchors[0], identity(exam)))
        used: set[Series] = set()
        for anchor in anchors:
            try:
                yield from _slices(anchor, exam, roles, count, subject, anchor in placed, used, leave_out)
            except InvalidInput as error:
                leave_out(anchor.source, error)
        for each in exam:
            if used and each not in used and each not in anchors:
                leave_out(each.source, why_unmatched(each, anchors))


def _slices(
    anchor: Series,
    exam: Sequence[Series],
    roles: Sequence[str],
    count: int,
    subject: str,
    named_alike: bool,
    used: set[Series],
    leave_out: LeaveOut,
) -> Iterator[Slice]:
    scan = scan_of(anchor.volume)
    wanted, faults = scan.survey.sample(count), []
    for index in wanted:
        twins = same_slices(anchor, index, exam, named_alike=named_alike)
        made_by = _methods(list(twins))
        if missing := [role for role in roles if role not in made_by]:
            theirs = [each for each in exam if each.method in missing]
            faults.append(f"against {_in_words(missing)}, {why_unmatched(anchor, theirs)}")
        elif twice := [role for role in roles if made_by.count(role) > 1]:
            faults.append(f"several series from {_in_words(twice)} show the same slice; keep one")
        else:
            used.update(twins)
            shown = {
                each.method: one for each, one in shown_alike(twins, anchor.volume, scan.anatomy).items()
            }
            reference = shown.pop(REFERENCE, None)
            yield Slice(subject, shown, reference)
    if faults:
        leave_out(f"{len(faults)} of the {len(wanted)} slices chosen from {anchor.source}", faults[0])


def _methods(series: Sequence[Series]) -> list[str]:
    return [each.method for each in series]


def _sources(series: Sequence[Series]) -> str:
    return ", ".join(each.source for each in series)


def _in_words(roles: Sequence[str]) -> str:
    return " or ".join(role or "the references" for role in roles)
