"""Reading a protocol's patient exams for a period, each with its dose and the quality of one series."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa

from reconiq.fleet.drift.scales import FOLLOWED, SIZE
from reconiq.fleet.drift.tables import chart_points, chart_values, charts
from reconiq.fleet.exam_tables import exam_doses
from reconiq.fleet.result import Cohort
from reconiq.fleet.review.period import Period
from reconiq.fleet.tables import result_values

DOSES = ("ctdivol_mgy", "ssde_mgy", "dlp_mgy_cm")
LEADING = ("dprime", "snr")  # the measures by which an exam's series is chosen, in CT and in MR

_exam, _point, _value = exam_doses.c, chart_points.c, chart_values.c
# A patient whose images came compressed or reformatted had a dose too, though their quality is not charted.
_PATIENT = _exam.cohort.in_([Cohort.PATIENT, Cohort.LOSSY, Cohort.REFORMAT])
# An exam with no date, or with one in the future, is dated by its arrival, and so belongs to no period.
_DATED = _exam.acquired_at == _exam.dated_at


@dataclass(slots=True)
class Series:
    """A charted series. `versions` has the method, model and task behind each of its `values`.

    far: the measures in which it is far from its own chart, each with its value and the expected one.
    """

    result_id: int
    chart_id: int
    reconstruction_id: int
    far: dict[str, list[float]] | None
    values: dict[str, float] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class Exam:
    """values: its size and doses, and the measures of `series`. Those that it lacks are absent.

    series: its series with the highest d′ or SNR, which is the one that a quality floor is about.
    far: as in `Series`, for all its series together.
    """

    study_uid: str
    scanner_id: int
    acquired_at: datetime
    has_report: bool
    phantom_cm: int | None
    values: dict[str, float]
    series: Series | None
    far: dict[str, list[float]]


def _during(period: Period) -> sa.ColumnElement[bool]:
    return _exam.dated_at.between(period.start, period.end)


def exams_of(connection: sa.Connection, protocol_id: int, period: Period) -> list[Exam]:
    """The oldest is first. They are found along an index, so exams outside the period cost nothing."""
    wanted = (
        _exam.protocol_id == protocol_id,
        _during(period),
        _PATIENT,
        _DATED,
        _exam.scanner_id.is_not(None),
    )
    charted = _series(connection, protocol_id, wanted)
    query = sa.select(
        *(
            _exam[name]
            for name in ("study_uid", "scanner_id", "dated_at", "source", "phantom_cm", "result_id")
        ),
        *(_exam[name] for name in (SIZE, *DOSES)),
    )
    exams = []
    for uid, scanner_id, at, source, phantom_cm, main_id, *numbers in connection.execute(
        query.where(*wanted).order_by(_exam.dated_at, _exam.study_uid)
    ):
        values = {name: each for name, each in zip((SIZE, *DOSES), numbers, strict=True) if each is not None}
        its = charted.get(uid, {}).values()
        best = _best(list(its), main_id)
        far = {name: pair for series in its for name, pair in (series.far or {}).items()}
        values |= best.values if best else {}
        exams.append(Exam(uid, scanner_id, at, source == "report", phantom_cm, values, best, far))
    return exams


def _best(series: list[Series], main_id: int | None) -> Series | None:
    return max(
        series,
        key=lambda each: ([each.values.get(name, 0) for name in LEADING], each.result_id == main_id),
        default=None,
    )


def _series(
    connection: sa.Connection, protocol_id: int, wanted: tuple[sa.ColumnElement[bool], ...]
) -> dict[str, dict[int, Series]]:
    """The charted series of the wanted exams, by exam and result."""
    own = (result_values.c.result_id == _value.result_id) & (result_values.c.measure == _value.measure)
    # Wrapping a condition in IS TRUE makes SQLite start from the exams, and not from whole charts.
    here = (charts.c.protocol_id == protocol_id) & ~charts.c.superseded & _point.plotted
    points = (
        sa.select(_point.exam, _point.result_id)
        .join_from(exam_doses, chart_points, _point.exam == _exam.study_uid)
        .join(charts, (charts.c.id == _point.chart_id + 0) & here.is_(sa.true()))
        .where(*wanted)
    )
    found: dict[str, dict[int, Series]] = defaultdict(dict)
    for uid, result_id, *rest in connection.execute(
        points.add_columns(_point.chart_id, _point.reconstruction_id, _point.far)
    ):
        found[uid][result_id] = Series(result_id, *rest)
    values = (
        points.add_columns(_value.measure, _value.version, result_values.c.value)
        .join(chart_values, _value.result_id == _point.result_id)
        .join(result_values, own)
        .where((_value.measure.in_(list(FOLLOWED)) & ~_value.carried).is_(sa.true()))
    )
    for uid, result_id, measure, version, value in connection.execute(values).all():
        # PostgreSQL may show the second query a series that was stored after the first.
        if series := found[uid].get(result_id):
            series.values[measure], series.versions[measure] = value, version
    return found


def census(
    connection: sa.Connection, period: Period
) -> list[sa.Row[tuple[int | None, int | None, bool, int]]]:
    """How many patient exams the period has of each protocol and scanner, with and without a sound date."""
    keys = (_exam.protocol_id, _exam.scanner_id, sa.func.coalesce(_DATED, sa.false()).label("dated"))
    # The subquery is worked out first, so that SQLite does not walk a whole index to have its groups in order.
    inner = sa.select(*keys).where(_during(period), _PATIENT).cte().prefix_with("MATERIALIZED")
    return list(connection.execute(sa.select(inner, sa.func.count().label("exams")).group_by(*inner.c)))
