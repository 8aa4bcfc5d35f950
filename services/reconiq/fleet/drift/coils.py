"""Whether a shift on one MR coil shows on the scanner's others, which tells a failing coil from a failing scanner.

The answer is worked out from the other charts whenever an alert is read, so it follows their exams as they come.
"""

from collections import defaultdict
from enum import Enum, auto
from typing import Any

import sqlalchemy as sa

from reconiq.acquisition.coils import coil_title
from reconiq.acquisition.words import listed
from reconiq.fleet.drift.scales import ARTEFACTS
from reconiq.fleet.drift.tables import alerts, chart_points, chart_values, charts

# These constants are our own choices. By the eighth exam, a running average has moved over half way to a new level.
_FEWEST_EXAMS = 8  # since the onset, before another chart can be called steady
_STEADY_SHARE = 1 / 3  # of this chart's change, which a steady chart stays within
_CLEAN_SHARE = 1 / 4  # of the exams, in which a clean chart may show an artefact


class _Finding(Enum):
    MOVED = auto()
    STEADY = auto()
    UNKNOWN = auto()


def scope_of(connection: sa.Connection, alert: sa.Row[Any]) -> str | None:
    """A sentence on the other coils, for an open alert on a scanner that has charts of more than one."""
    if not alert.coil or alert.ended_at or alert.superseded:
        return None
    with_alert = charts.outerjoin(alerts, (alerts.c.chart_id == charts.c.id) & alerts.c.ended_at.is_(None))
    query = sa.select(charts.c.id, charts.c.coil, charts.c.levels, alerts.c.moved).select_from(with_alert)
    query = query.where(charts.c.scanner_id == alert.scanner_id, charts.c.coil != "", ~charts.c.superseded)
    rows: dict[int, Any] = {row.id: row for row in connection.execute(query)}
    ours, findings = rows.pop(alert.chart_id), defaultdict(set)
    for row in rows.values():
        findings[row.coil].add(_finding(connection, alert, ours, row))
    only_this_sequence = findings.pop(alert.coil, set()) - {_Finding.UNKNOWN} == {_Finding.STEADY}
    by_finding = defaultdict(list)
    for coil, found in sorted(findings.items()):
        by_finding[next(each for each in _Finding if each in found)].append(f"the {coil_title(coil)}")
    moved, steady, unknown = (listed(by_finding[each]) for each in _Finding)
    if moved and steady:
        return f"It also shows on {moved}, but not on {steady}."
    if moved:
        every = f"It also shows on {moved}" if unknown else "All of this scanner's coils moved"
        return f"{every}, so suspect the scanner or its room."
    if only_this_sequence:
        return "This coil's other sequences are steady, so look at this sequence's settings first."
    if steady:
        return f"Only this coil moved, and {steady} did not, so suspect the coil."
    return f"It is too early to say whether {unknown} moved too." if unknown else None


def _finding(
    connection: sa.Connection, alert: sa.Row[Any], ours: sa.Row[Any], theirs: sa.Row[Any]
) -> _Finding:
    for name, phrase in (theirs.moved or {}).items():
        if name in alert.moved and (name in ARTEFACTS or _direction(phrase) == _direction(alert.moved[name])):
            return _Finding.MOVED
    values = chart_values.c
    counts = sa.select(values.measure, sa.func.count(values.value), sa.func.avg(values.value)).where(
        values.chart_id == theirs.id,
        values.measure.in_(alert.moved),
        values.acquired_at >= alert.since,
        ~values.carried,
        chart_points.c.plotted,
    )
    counts = counts.join_from(chart_values, chart_points).group_by(values.measure)
    steady = [
        mean <= _CLEAN_SHARE if name in ARTEFACTS else _is_steady(name, ours, theirs)
        for name, exams, mean in connection.execute(counts)
        if exams >= _FEWEST_EXAMS
    ]
    return _Finding.STEADY if steady and all(steady) else _Finding.UNKNOWN


def _is_steady(name: str, ours: sa.Row[Any], theirs: sa.Row[Any]) -> bool:
    own, other = ours.levels.get(name), theirs.levels.get(name)
    if other is None or other["severity"] >= 1:
        return False
    return not (own and own["change"]) or bool(other["change"] / own["change"] < _STEADY_SHARE)


def _direction(phrase: str) -> set[str]:
    return {"rose", "fell"} & set(phrase.split())
