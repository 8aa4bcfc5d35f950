"""Moving results between the charts of patients and those of phantoms, after they are relabelled."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from reconiq.fleet.decisions import decisions
from reconiq.fleet.drift import placing, roles
from reconiq.fleet.drift.monitor import CHARTED_POINTS, Update
from reconiq.fleet.drift.settings import DriftSettings
from reconiq.fleet.drift.tables import alerts, chart_points, reconstructions
from reconiq.fleet.query import load_results
from reconiq.fleet.result import Cohort, Origin
from reconiq.fleet.tables import results

_AT_ONCE = 5000  # the ids in one statement, well within either database's limit
_points = chart_points.c


def refile(connection: sa.Connection, result_ids: Sequence[int]) -> None:
    """Call this in the transaction that changes these results' cohorts. Each point keeps its time and its values."""
    update = Update(connection, DriftSettings())  # Nothing arrives here, so the settings decide nothing.
    query = CHARTED_POINTS.add_columns(*results.c["modality", "cohort", "anatomy"])
    moved: list[sa.Row[Any]] = []
    for start in range(0, len(result_ids), _AT_ONCE):
        ids = result_ids[start : start + _AT_ONCE]
        points = connection.execute(query.where(_points.result_id.in_(ids))).all()
        _move(update, points)
        moved += points
        # A lone slice is left off the patients' charts, but belongs on a phantom's.
        for result in load_results(
            connection, list({*ids} - {each.result_id for each in points}), reveal=False
        ):
            if result.cohort is Cohort.PHANTOM:
                update.add(replace(result, origin=Origin.BACKFILL), None)

    # A reset or an alert stays with its chart, unless the whole chart has moved.
    tied = {*connection.scalars(sa.union(sa.select(decisions.c.result_id), sa.select(alerts.c.result_id)))}
    for point in moved:
        if point.result_id in tied:
            update.hand_over(point, None)
    for exam in {point.exam for point in moved if point.slices == 1 and point.cohort == Cohort.PATIENT}:
        update.remove_lone_slices(exam)
    update.finish(patient=False)


def _move(update: Update, points: Sequence[sa.Row[Any]]) -> None:
    connection = update.connection
    alike: dict[tuple[int, str], list[sa.Row[Any]]] = defaultdict(list)
    for point in points:
        family = roles.family_as(point.cohort, point.modality, point.anatomy, point.family)
        alike[point.reconstruction_id, family].append(point)
    for (source_id, family), its in alike.items():
        source = connection.execute(sa.select(reconstructions).where(reconstructions.c.id == source_id)).one()
        reconstruction, group = (
            roles.Reconstruction.of(source),
            {**placing.group_of(its[0]), "family": family},
        )
        home = placing.find(connection, group, reconstruction) or placing.create(
            connection, group, reconstruction
        )
        moving = _points.result_id.in_([each.result_id for each in its])
        placing.move(connection, moving, home.chart_id, home.id, update.changes)
        first = min(its, key=lambda each: each.acquired_at)
        update.touch_exam(first)
        update.touch(tuple(group.values()), home.chart_id, home.id, first.acquired_at)
