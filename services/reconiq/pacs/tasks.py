"""Which lesion each protocol is scored for, by the rules in the setting `worker.tasks`."""

import fnmatch
import re
from collections.abc import Iterable
from typing import NamedTuple, Self

from reconiq.errors import InvalidInput
from reconiq.report import Task
from reconiq.volume import Acquisition

_NUMBER = r"([+-]?(?:\d+(?:[.,]\d{1,2})?|\.\d+))"  # A comma before three digits may separate thousands.
_LESION = re.compile(rf"{_NUMBER} ?mm ?(?:at|and|[,;/@])? ?{_NUMBER} ?hu")
_DASHES = str.maketrans("−–‑", "---")  # which a word processor puts in place of a minus sign


class Rule(NamedTuple):
    """`pattern` is a protocol's name in lower case, as `fnmatch` takes it."""

    pattern: str
    task: Task

    @classmethod
    def parse(cls, entry: str) -> Self:
        """Read a rule such as `*liver* = 8 mm at -15 HU`. Raises `ValueError`, as a setting's validator must."""
        name, _, lesion = (part.strip() for part in _plain(entry).rpartition("="))
        if not (name and (found := _LESION.fullmatch(lesion.translate(_DASHES)))):
            raise ValueError(f"{entry!r} is not of the form 'PROTOCOL = 8 mm at -15 HU'")
        try:
            task = Task(*(float(number.replace(",", ".")) for number in found.groups()))
        except InvalidInput as error:
            raise ValueError(f"in {entry!r}, {error}") from None
        # Protocols' names do hold brackets and question marks, so only the star is a wildcard.
        return cls(re.sub(r"[\[?]", r"[\g<0>]", name), task)


class Tasks:
    """The first rule that matches a series' protocol gives its task. A series that none matches has the default."""

    def __init__(self, entries: Iterable[str] = ()) -> None:
        self._rules: list[Rule] = []
        for entry in entries:
            rule = Rule.parse(entry)
            if any(fnmatch.fnmatchcase(rule.pattern, earlier.pattern) for earlier in self._rules):
                raise ValueError(f"{entry!r} would never apply, because an earlier rule covers its protocols")
            self._rules.append(rule)

    def of(self, acquisition: Acquisition) -> Task:
        """A series that names no protocol goes by its body part, as it does on the dashboard."""
        name = _plain(acquisition.protocol or acquisition.body_part or "")
        return next((rule.task for rule in self._rules if fnmatch.fnmatchcase(name, rule.pattern)), Task())


DEFAULT_TASKS = Tasks()


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
