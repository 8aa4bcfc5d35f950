"""The filters and the paging that the lists of results and of exams share."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any, Generic, Literal, TypeVar
from urllib.parse import urlencode

from pydantic import BaseModel

from reconiq.errors import InvalidInput
from reconiq.fleet.query import Query
from reconiq.fleet.result import Cohort
from reconiq.report import Status
from reconiq.web.pages.parameters import Blank, Id

PAGE = 50  # rows on one page of a list

Row = TypeVar("Row")
Key = TypeVar("Key", int, str)


class Filters(BaseModel):
    """A subclass adds `after` and `before`, which name the row that is next to the page."""

    scanner_id: Blank[Id] = None
    protocol_id: Blank[Id] = None
    modality: Blank[Literal["CT", "MR"]] = None
    status: Blank[Status] = None
    cohort: Blank[Cohort] = None
    since: Blank[date] = None
    until: Blank[date] = None

    def query(self) -> Query:
        if self.since and self.until and self.since > self.until:
            raise InvalidInput(f"the first day ({self.since}) is after the last ({self.until})")
        return Query(**self._chosen())

    def address(self, **place: object) -> str:
        """The filters as the query of a URL, which is empty if there are none."""
        return urlencode(self._chosen() | place)

    def _chosen(self) -> dict[str, Any]:
        return self.model_dump(exclude={"after", "before"}, exclude_none=True)


@dataclass(frozen=True)
class Page(Generic[Row]):
    """`first` and `last` are the keys of its end rows, each given only if there is a page on that side."""

    rows: list[Row]
    first: int | str | None
    last: int | str | None
    is_latest: bool


def paged(
    read: Callable[..., list[Row]],
    query: Query,
    after: Key | None,
    before: Key | None,
    key: Callable[[Row], Key],
) -> Page[Row]:
    """The page that follows the row `after` or leads up to the row `before`, with the latest row first."""
    if before:
        newer = read(query, limit=PAGE + 1, after=before, newest_first=False)
        after = key(newer[PAGE]) if len(newer) > PAGE else None
    rows = read(query, limit=PAGE + 1, after=after)
    first = key(rows[0]) if rows and after else None
    return Page(rows[:PAGE], first, key(rows[PAGE - 1]) if len(rows) > PAGE else None, after is None)
