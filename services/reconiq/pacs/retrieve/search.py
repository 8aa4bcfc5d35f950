"""Finding every study of a day at a PACS that caps its answers, whether or not it says so.

An answer that may have been cut short is asked for again as two halves of its span of Study Time. A silent
cap shows only in an answer's length: one that is shorter than an earlier answer cannot have met the cap.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from reconiq.errors import Unavailable

_DAY_S = 24 * 3600
_EMPTY_DAY = date(1901, 2, 3)  # No PACS has a CT or MR study of this day, so an error for it is not a cap.


@dataclass(frozen=True)
class Matches:
    """The answer to one query. `failure` says why it is known to be incomplete.

    `found` holds each match's Modality by its UID. That is None for a study, or where the PACS states none.
    """

    found: dict[str, str | None] = field(default_factory=dict)
    failure: str | None = None


class _Span(NamedTuple):
    """A part of a day, in seconds from midnight.

    Both ends are included. Neighbours share one, since a time such as 11:59:59.5 would fall between them.
    """

    start_s: int = 0
    end_s: int = _DAY_S

    def halves(self) -> list["_Span"]:
        middle = (self.start_s + self.end_s) // 2
        return [_Span(self.start_s, middle), _Span(middle, self.end_s)] if middle > self.start_s else []

    def keys(self) -> dict[str, str]:
        """Its range of Study Time (PS3.4 section C.2.2.2.5), which is left open at either midnight."""
        ends = [f"{s // 3600:02}{s // 60 % 60:02}{s % 60:02}" if 0 < s < _DAY_S else "" for s in self]
        return {"StudyTime": "-".join(ends)} if any(ends) else {}


_QUIET_SECOND = _Span(12_345, 12_346)  # 03:25:45, when no hospital starts more studies than a PACS will list


class StudySearch:
    """`find` sends one study-level query, given its keys by keyword.

    Making a search raises `Unavailable` if the PACS answers no query at all.
    """

    def __init__(self, find: Callable[[dict[str, str]], Matches], modalities: Sequence[str]) -> None:
        self._find = find
        self._longest = 2  # the most studies in one answer so far; no PACS caps its answers below two
        self._cap: int | None = None  # the length of an answer that proved to be cut short
        self._unsplit: set[int] = set()  # the lengths of the day's longest answers that could not be split
        # Modalities in Study is an optional key, which a PACS may refuse. Not all take a list of values for it.
        self._filters = [{"ModalitiesInStudy": str(modality)} for modality in modalities]
        empty = {"StudyDate": f"{_EMPTY_DAY:%Y%m%d}"}
        if find(empty | self._filters[0]).failure:
            self._filters = [{}]
            if failure := find(empty).failure:
                raise Unavailable(failure)

    def studies(self, day: date) -> Matches:
        """The day's studies of the wanted modalities. There is a failure if some could not be listed."""
        self._unsplit.clear()
        matches = _joined([self._day({"StudyDate": f"{day:%Y%m%d}"} | chosen) for chosen in self._filters])
        if self._cap in self._unsplit and not matches.failure:
            return Matches(matches.found, f"the PACS lists only {self._cap} studies at once")
        return matches

    def _day(self, keys: dict[str, str]) -> Matches:
        answer = self._ask(keys, _Span())
        if self._is_whole(answer):
            return answer
        # Splitting is of no use if the PACS ignores Study Time, or fails whatever the span.
        quiet = self._ask(keys, _QUIET_SECOND)
        if quiet.failure or 0 < len(answer.found) <= len(quiet.found):
            self._unsplit.add(len(answer.found))
            return answer
        return self._completed(keys, _Span(), answer)

    def _is_whole(self, answer: Matches) -> bool:
        return not answer.failure and len(answer.found) < self._longest

    def _ask(self, keys: dict[str, str], span: _Span) -> Matches:
        answer = self._find(keys | span.keys())
        self._longest = max(self._longest, len(answer.found))
        return answer

    def _completed(self, keys: dict[str, str], span: _Span, answer: Matches) -> Matches:
        """All the studies of a span, given the PACS's answer for it."""
        if self._is_whole(answer):
            return answer
        count, halves = len(answer.found), span.halves()
        # A PACS that has begun to fail altogether must not be asked for every second of the day.
        if not halves or (not count and self._ask(keys, _QUIET_SECOND).failure):
            self._unsplit.add(count)
            return answer
        by_time = _joined([self._completed(keys, half, self._ask(keys, half)) for half in halves])
        found = answer.found | by_time.found
        if len(found) > count and not answer.failure:
            self._cap = count
        # Studies that are in neither half have no time. If the answer was cut short, it may have left out others.
        if len(found) > len(by_time.found) and (answer.failure or len(found) > count):
            return Matches(
                found, by_time.failure or "the PACS caps its answers, and has studies with no Study Time"
            )
        return Matches(found, by_time.failure)


def _joined(parts: list[Matches]) -> Matches:
    found = {uid: modality for part in parts for uid, modality in part.found.items()}
    return Matches(found, next((part.failure for part in parts if part.failure), None))
