"""Searching, filtering and ordering one scanner's charts."""

from collections.abc import Callable
from typing import Any, Literal

from reconiq.fleet.drift.overview import ChartSummary, State
from reconiq.fleet.names import name_order

Showing = Literal["all", "attention", "watched", "learning"]
Order = Literal["name", "state", "latest", "exams"]

SHOWING = {
    "all": "All charts",
    "attention": "Needing attention",
    "watched": "With a baseline",
    "learning": "Still learning",
}
ORDERS = {"name": "Protocol", "state": "Worst first", "latest": "Latest exam", "exams": "Most exams"}

_STATES = {
    "all": set(State),
    "attention": {State.ALERT, State.ACKNOWLEDGED, State.SILENT, State.WATCH},
    "watched": set(State) - {State.LEARNING, State.SUPERSEDED},
    "learning": {State.LEARNING},
}
_KEYS: dict[Order, Callable[[ChartSummary], Any]] = {
    "name": lambda chart: 0,
    "state": lambda chart: (list(State).index(chart.state), -(chart.severity or 0)),
    "latest": lambda chart: chart.last_at.max - chart.last_at,
    "exams": lambda chart: -chart.exams,
}


def menu(charts: list[ChartSummary], search: str, showing: Showing, order: Order) -> list[ChartSummary]:
    """The charts whose names hold every word of `search`. Ties go by name, and superseded charts come last."""
    words = search.casefold().split()
    found = [
        chart
        for chart in charts
        if chart.state in _STATES[showing]
        and all(word in " ".join(_names(chart)).casefold() for word in words)
    ]
    return sorted(
        found,
        key=lambda chart: (
            chart.state is State.SUPERSEDED,
            _KEYS[order](chart),
            [name_order(name) for name in _names(chart)],
        ),
    )


def _names(chart: ChartSummary) -> tuple[str, ...]:
    return chart.protocol, chart.role, chart.phase, chart.technique, chart.anatomy
