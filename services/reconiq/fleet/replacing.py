"""When a series' new results replace its current ones, and which replaces which."""

from collections.abc import Sequence

from reconiq.fleet.result import Result, ScoredSeries, Stack
from reconiq.report import Report, Status


def supersedes(new: ScoredSeries, old: Sequence[Result], *, even_if_equal: bool) -> bool:
    """Results that scored more slices, or as many from more images, replace the old ones.

    So do those of a corrected copy, which has as many images and other content. A copy that is only damaged,
    or only encoded in another way, does not. Storing the same series twice therefore changes nothing.
    """
    before = _fullness([each.report for each in old], old[0].images, old[0].passed_over)
    after = _fullness([each.report for each in new.stacks], new.images, new.passed_over)
    differs = new.images == old[0].images and new.digest not in (None, old[0].digest)
    if after < before:
        return differs and new.shortfall is None
    return after > before or even_if_equal or (differs and not _are_alike(new.stacks, old))


def predecessor(old: Sequence[Result], stacks: Sequence[Stack], index: int) -> int | None:
    """The old stack of the same label or, where late images changed the labels, in the same place."""
    labels = [stack.label for stack in stacks]
    if labels.count(labels[index]) == 1:
        for result in old:
            if result.label == labels[index]:
                return result.id
    unclaimed = index < len(old) and (old[index].label == labels[index] or old[index].label not in labels)
    return old[index].id if unclaimed else None


def _fullness(reports: Sequence[Report], images: int, passed_over: int) -> tuple[int, int, int]:
    """How complete a series' results are. The greater value is fuller."""
    scored = sum(report.slices for report in reports if report.status is Status.SCORED)
    return scored and scored + passed_over, images, -sum(report.status is Status.FAILED for report in reports)


def _are_alike(stacks: Sequence[Stack], old: Sequence[Result]) -> bool:
    def gist(each: Stack | Result) -> tuple[object, ...]:
        said = each.report.reason, each.report.measures, each.report.unmeasured
        return each.cover, each.acquisition, each.pixel_mm, each.thickness_mm, each.plane, *said

    return [*map(gist, stacks)] == [*map(gist, old)]
