"""The trace of a CT chart's dose, and what an alert says of quality when the dose moves.

The trace holds CTDIvol, which the chart adjusts for patient size like any measure. It needs no conversion factor,
and so is there even where the headers name no phantom and there is no SSDE.
"""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import sqlalchemy as sa

from reconiq.fleet.dose.query import series_dose
from reconiq.fleet.dose.records import SeriesDose
from reconiq.fleet.drift import ewma
from reconiq.fleet.drift.points import Changes
from reconiq.fleet.drift.scales import DOSE
from reconiq.fleet.drift.size_model import SizeModel
from reconiq.fleet.drift.tables import chart_points, chart_values, charts
from reconiq.report import Anatomy

# Noise goes as the inverse square root of dose, and d′ as the square root.
POWERS = {"dprime": 0.5, "noise_hu": -0.5}
_RULED_OUT_Z = 2.5  # standard errors between a measure and where the dose should have put it; our own choice


def value_of(given: SeriesDose, anatomy: str | None) -> dict[str, Any]:
    """A series' entry on the trace.

    One exposure reads about twice as much on the 16 cm phantom as on the 32 cm one, so each phantom has a trace.
    A series that names none joins that of the usual phantom for its body part.
    """
    usual = given.phantom_cm in (None, phantom_of("", anatomy))
    version = "CTDIvol" if usual else f"CTDIvol on the {given.phantom_cm} cm phantom"
    return {"measure": DOSE, "version": version, "value": given.ctdivol_mgy}


def restate(connection: sa.Connection, result_ids: Collection[int]) -> Changes:
    """Give these results' points the doses that are now known for them, and return the charts that changed."""
    changes, values = Changes(), chart_values.c
    for result_id, given in series_dose(connection, result_ids).items():
        its = (values.result_id == result_id) & (values.measure == DOSE)
        own = sa.select(chart_values, charts.c.family).join(charts, charts.c.id == values.chart_id)
        if not (row := connection.execute(own.where(its, ~values.carried, ~charts.c.superseded)).first()):
            continue
        entry = value_of(given, row.family)
        entry["version"] += "".join(row.version.partition(", ")[1:])  # Any method of sizing stays as it was.
        if (entry["version"], entry["value"]) != (row.version, row.value):
            connection.execute(chart_values.delete().where(its, values.carried))
            connection.execute(chart_values.update().where(its).values(entry))
            point = chart_points.update().where(chart_points.c.result_id == result_id)
            connection.execute(point.values(ctdivol_mgy=given.ctdivol_mgy))
            changes.add(row.chart_id, row.acquired_at)
    return changes


def phantom_of(version: str, anatomy: str | None) -> int:
    """The CTDI phantom of a trace, in cm."""
    named = re.search(r"(\d+) cm phantom", version)
    return int(named[1]) if named else 16 if anatomy == Anatomy.HEAD else 32


def stayed(series: ewma.Series, model: SizeModel, exams: range, due: float) -> bool:
    """Whether a measure clearly failed to make the shift `due` in the exams at these positions.

    A few exams that merely show no clear change are not enough to say so.
    """
    residuals = series.residuals(model)[exams.start : exams.stop]
    known = np.isfinite(residuals)
    if not known.any():
        return False
    typical = model.design(series.diameters_mm[exams.start : exams.stop][known]).mean(axis=0)
    error = np.sqrt(model.sd**2 / known.sum() + model.variance(typical))
    shift = residuals[known].mean()
    return bool(abs(shift) < abs(due) / 2 and abs(due - shift) > _RULED_OUT_Z * error)
