"""Render the pages' templates, and format times and numbers for them. Every value in a template is escaped."""

from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np
from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse

from reconiq.catalogue import definition
from reconiq.fleet.drift import ewma
from reconiq.fleet.drift.headers import day
from reconiq.fleet.drift.overview import ChartSummary
from reconiq.fleet.drift.scales import CHARTED, DOSE, FOLLOWED, followed_among
from reconiq.fleet.drift.usual import Usual
from reconiq.presentation import labels
from reconiq.rpc.people import Right
from reconiq.tolerances import PUBLISHED
from reconiq.volume import Modality
from reconiq.web.access import person_of

PLOTLY_URL = f"/static/plotly-{version('plotly')}.js"
NONE = "–"  # shown in place of a missing value


def render(request: Request, template: str, *, status: int = 200, **values: Any) -> HTMLResponse:
    """Render a page. In its template, `may.decide` and the like say whether the person has each `Right`."""
    person, tokens = person_of(request), request.app.state.access.tokens
    may = {right.value: bool(person and person.may(right)) for right in Right}
    page = _templates.get_template(template).render(
        values,
        status=status,
        person=person,
        may=may,
        has_login=tokens is not None,
        # Stalls name scanners, which neither a rater nor someone who has not logged in may learn.
        stalls=request.app.state.stalls if may[Right.VIEW] else list,
        token_faults=tokens.faults if tokens and may[Right.ADMINISTER] else [],
    )
    return HTMLResponse(page, status)


def see(address: str) -> RedirectResponse:
    """Redirect with 303 See Other, so that reloading the next page does not send a form again."""
    return RedirectResponse(address, 303)


def exam_address(study_uid: str) -> str:
    return f"/exams/{quote(study_uid, safe='')}"


def charted_among(charts: Iterable[ChartSummary]) -> list[str]:
    """The quantities that any of these charts follows: the measures, and then dose.

    A chart that is still learning shows no figures, so it adds no column beside charts that do.
    """
    charts = list(charts)
    shown = [chart for chart in charts if chart.levels] or charts
    present = {name for chart in shown for name in (*chart.versions, *chart.levels)}
    return _in_tables(name for name in CHARTED if name in present)


def _in_tables(names: Iterable[str]) -> list[str]:
    """A CT phantom may have dozens of measures. The QA page lists them all, and other tables only the chief ones."""
    methods = ((name, definition(name).methods.get(Modality.CT)) for name in names)
    return [name for name, method in methods if name in PUBLISHED or not (method and method.phantoms_only)]


def when(time: datetime | None) -> str:
    """Format a time. A scanner's time has no zone and is shown as stated; any other is shown in the server's zone."""
    if time is None:
        return NONE
    local = time.astimezone() if time.tzinfo else time
    return f"{local.day} {local:%b %Y, %H:%M %Z}".strip()


def _ago(time: datetime | None) -> str:
    if time is None:
        return NONE
    minutes = (datetime.now(UTC) - time).total_seconds() / 60
    for unit, size in (("day", 1440), ("hour", 60), ("minute", 1)):
        if (count := int(minutes / size)) >= 1:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "just now"


def _figure(value: float | None, measure: str) -> str:
    if measure == DOSE:
        return _amount(value)
    return NONE if value is None else labels.format_number(measure, value).replace("-", "−")


def _signed(value: float, spec: str = ".0%") -> str:
    """Format a number with its sign, unless it rounds to zero."""
    text = f"{value:+z{spec}}".replace("-", "−")
    return text if text.strip("+0.%") else text.removeprefix("+")


def _change(change: float, measure: str) -> str:
    return _signed(change, ".0%" if CHARTED[measure].logarithmic else ".2f")


def _amount(value: float | None) -> str:
    """Format a dose or a length to three significant digits, but with every digit of a larger whole number."""
    return (
        NONE
        if value is None
        else f"{value:{',.0f' if value >= 99.95 else '#.3g' if value >= 0.1 else '.2f'}}"
    )


def _place_in_range(usual: Usual) -> float:
    """Where a value lies on its chart's scale, with −1 and 1 at the ends of its usual range."""
    value, expected, high = CHARTED[usual.name].forward(np.array([usual.value, usual.expected, usual.high]))
    return float((value - expected) / (high - expected))


def _plain(value: object, unit: str = "") -> str:
    """Format a value from a DICOM header with its unit, or a dash if the header does not state it."""
    if value is None or value == "":
        return NONE
    return f"{f'{round(value, 2):g}' if isinstance(value, float) else value} {unit}".strip()


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("reconiq.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {
    "labels": labels,
    "FOLLOWED": FOLLOWED,
    "CHARTED": CHARTED,
    "charted_among": charted_among,
    "followed_among": lambda rows: _in_tables(followed_among(rows)),
    "MIN_BASELINE": ewma.MIN_BASELINE,
    "NONE": NONE,
    "zip": zip,
    "PLOTLY_URL": PLOTLY_URL,
}
_templates.filters |= {
    "when": when,
    "exam_address": exam_address,
    "ago": _ago,
    "day": day,
    "figure": _figure,
    "signed": _signed,
    "change": _change,
    "plain": _plain,
    "amount": _amount,
    "place_in_range": _place_in_range,
    "artefact": labels.format_artefact,
    "noun": lambda name: CHARTED[name].noun,
    "grouped": "{:,}".format,
    "counted": lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}",
    "percent": "{:.0%}".format,
    "sentence": lambda text: text if text.startswith("d′") else text[:1].upper() + text[1:],
}
