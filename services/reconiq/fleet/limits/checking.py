"""A stored exam beside the site's limits and its own charts."""

from typing import Any

import sqlalchemy as sa

from reconiq.fleet.drift.outliers import times
from reconiq.fleet.drift.points import chart_of
from reconiq.fleet.drift.scales import CHARTED, DOSE
from reconiq.fleet.drift.tables import chart_points
from reconiq.fleet.exam_tables import exam_doses
from reconiq.fleet.limits.levels import QUANTITIES, Check, Limits
from reconiq.fleet.result import Cohort
from reconiq.fleet.tables import result_values, results

_exams, _points = exam_doses.c, chart_points.c


def checks_of(connection: sa.Connection, study_uid: str) -> list[Check]:
    """An exam's values beside the limits that apply to it, whether it is inside them or not."""
    exam = _exam(connection, study_uid)
    return _checks(connection, Limits.load(connection), exam) if exam else []


def reasons(
    connection: sa.Connection, site: Limits, study_uid: str, *, patient: bool = False
) -> dict[str, str]:
    """A clause for each way in which an exam is far out, under a lasting key.

    If `patient`, a floor is not held against an exam whose best series is probably still to come.
    """
    found = _far_from_charts(connection, study_uid)
    if site.all and (exam := _exam(connection, study_uid)):
        for check in _checks(connection, site, exam):
            floor = QUANTITIES[check.quantity].floor
            if check.far and not (patient and floor and _awaits_better(connection, exam, check.quantity)):
                found[f"limit {check.quantity}"] = check.text
    return found


def _exam(connection: sa.Connection, study_uid: str) -> sa.Row[Any] | None:
    return connection.execute(sa.select(exam_doses).where(_exams.study_uid == study_uid)).first()


def _checks(connection: sa.Connection, site: Limits, exam: sa.Row[Any]) -> list[Check]:
    """Dose is that of the exam's main scan, but for the total DLP. Quality is that of its best series."""
    if exam.cohort != Cohort.PATIENT or not site.of(exam.protocol_id):
        return []
    values: dict[str, float | None] = {}
    for name, quantity in QUANTITIES.items():
        best = _best(connection, exam, name) if quantity.floor else None
        values[name] = (best and best.value) if quantity.floor else getattr(exam, name)
    return site.check(exam.protocol_id, exam.diameter_mm, values, exam.phantom_cm)


def _best(connection: sa.Connection, exam: sa.Row[Any], measure: str) -> sa.Row[Any] | None:
    query = sa.select(result_values).join_from(results, result_values)
    alike = (
        results.c.current & (results.c.cohort == Cohort.PATIENT) & (results.c.protocol_id == exam.protocol_id)
    )
    # Wrapping the condition in IS TRUE makes SQLite start from the exam, and not from the whole protocol.
    query = query.where(results.c.study_uid == exam.study_uid, alike.is_(sa.true()))
    query = query.where(result_values.c.measure == measure)
    return connection.execute(query.order_by(result_values.c.value.desc()).limit(1)).first()


def _awaits_better(connection: sa.Connection, exam: sa.Row[Any], measure: str) -> bool:
    """Whether the exam lacks the reconstruction that was the best in the exam before it."""
    earlier = sa.select(exam_doses).where(
        _exams.protocol_id == exam.protocol_id,
        _exams.scanner_id == exam.scanner_id,
        _exams.dated_at < exam.dated_at,
        _exams.result_id.is_not(None),
    )
    before = connection.execute(earlier.order_by(_exams.dated_at.desc()).limit(1)).first()
    best = before and _best(connection, before, measure)
    if not (best and (chart_id := chart_of(connection, best.result_id))):
        return False
    return (
        chart_id
        not in connection.scalars(sa.select(_points.chart_id).where(_points.exam == exam.study_uid)).all()
    )


def _far_from_charts(connection: sa.Connection, study_uid: str) -> dict[str, str]:
    """Each measure is named once, for the reconstruction in which it is farthest out."""
    query = sa.select(_points.far, _points.plotted, _points.diameter_mm).where(_points.exam == study_uid)
    far = [
        (max(value / expected, expected / value), name, value, expected, point.diameter_mm)
        for point in connection.execute(query)
        if point.plotted and point.far
        for name, (value, expected) in point.far.items()
    ]
    found = {}
    for _, name, value, expected, diameter_mm in sorted(far, key=lambda each: each[0]):
        usual = f"{times(value / expected)} the usual for this scanner{' and patient size' if diameter_mm else ''}"
        figures = f"{value:.3g} against {expected:.3g}"
        found[name] = (
            f"{CHARTED[name].noun} is {usual} ({f'CTDIvol {figures} mGy' if name == DOSE else figures})"
        )
    return {f"chart {name}": found[name] for name in (DOSE, *CHARTED) if name in found}
