"""The days that a review covers, and the period before them."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Self

from dateutil.relativedelta import relativedelta

from reconiq.errors import InvalidInput
from reconiq.fleet.drift.headers import day
from reconiq.fleet.filters import parse_days

_DAY = timedelta(days=1)
_YEARS = range(1970, 3000)  # a year outside these is a slip of the keyboard


@dataclass(frozen=True)
class Period:
    """Both days are included."""

    since: date
    until: date

    @classmethod
    def parse(cls, since: str | None, until: str | None) -> Self:
        """The period ends today and lasts a year, unless its days are given."""
        first, last = parse_days(since, until or date.today().isoformat())
        assert last is not None
        if any(each.year not in _YEARS for each in (first or last, last)):
            raise InvalidInput(f"the review's days must lie in the years {_YEARS[0]} to {_YEARS[-1]}")
        return cls(first or last + _DAY - relativedelta(years=1), last)

    @property
    def start(self) -> datetime:
        return datetime.combine(self.since, time.min)

    @property
    def end(self) -> datetime:
        return datetime.combine(self.until, time.max)

    @property
    def before(self) -> "Period":
        """As many whole months as this period has, if it is made of them, or else as many days."""
        after = self.until + _DAY
        length = relativedelta(after, self.since) if self.since.day == after.day == 1 else after - self.since
        return Period(self.since - length, self.since - _DAY)

    def __str__(self) -> str:
        return day(self.start) if self.since == self.until else f"{day(self.start)} to {day(self.end)}"
