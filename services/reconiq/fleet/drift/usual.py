"""A stored result beside what was usual on its chart when it was acquired."""

import sqlalchemy as sa

from reconiq.fleet.drift import ledger, outliers, points
from reconiq.fleet.drift.outliers import Usual
from reconiq.fleet.drift.scales import CHARTED
from reconiq.fleet.drift.shifts import past_of
from reconiq.fleet.drift.tables import chart_points, chart_values
from reconiq.fleet.drift.traces import Traces
from reconiq.fleet.drift.verdict import REACH

__all__ = ["Usual", "usual_for"]

_points = chart_points.c


def usual_for(connection: sa.Connection, result_id: int) -> dict[str, Usual]:
    """Each charted measure of a result, and its dose, for which enough exams came before it."""
    own = sa.select(chart_points).where(_points.result_id == result_id)
    if not (point := connection.execute(own).first()):
        return {}
    # Of an exam's series on one chart, one is plotted. The others are set against the same baseline.
    plotted = sa.select(chart_points).where(
        _points.exam == point.exam, (_points.chart_id == point.chart_id).is_(sa.true())
    )
    exam = connection.execute(plotted.order_by(_points.plotted.desc())).first() or point
    if not (exams := points.latest(connection, point.chart_id, 1, exam.acquired_at)):
        return {}
    shifts = ledger.shifts_in(ledger.alerts_of(connection, point.chart_id))
    made = ledger.decisions_on(connection, point.chart_id)
    past = past_of(
        [shift for shift in shifts if shift.found_at <= exam.acquired_at],
        [decision for decision in made if decision.after < exam.acquired_at],
    )
    values = sa.select(chart_values, _points.pixel_mm, _points.thickness_mm).join(chart_points)
    rows = connection.execute(values.where(_points.result_id == result_id, chart_values.c.value.is_not(None)))
    by_key = {(row.measure, row.version): row for row in rows}
    found = (
        outliers.usual(stretch, by_key[stretch.key], stretch.position_of(exam))
        for stretch in Traces(connection, point.chart_id, exams, REACH).of(exam, past)
        if stretch.key.measure in CHARTED and stretch.key in by_key
    )
    return {each.name: each for each in found if each}
