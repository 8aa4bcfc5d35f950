"""Deciding, as an exam's series and dose reports are stored, whether it may be flagged."""

from datetime import timedelta

import sqlalchemy as sa

from reconiq.database.schema import now
from reconiq.fleet.drift.settings import DriftSettings
from reconiq.fleet.drift.tables import chart_points
from reconiq.fleet.exam_tables import exam_doses, exams
from reconiq.fleet.limits import flags
from reconiq.fleet.limits.levels import Limits
from reconiq.fleet.limits.tables import limits
from reconiq.fleet.result import Origin
from reconiq.fleet.tables import scanners


def watch(connection: sa.Connection, settings: DriftSettings, study_uid: str, origin: Origin) -> None:
    """Raise, reword or withdraw the flag of an exam that has just changed."""
    site = Limits.load(connection)
    for limit in site.newly_matched:  # From here on, these follow their protocol through a change of name.
        connection.execute(
            limits.update().where(limits.c.id == limit.id).values(protocol_id=limit.protocol_id)
        )
    flags.refresh(connection, site, study_uid, may_raise=_is_live(connection, settings, study_uid, origin))


def _is_live(connection: sa.Connection, settings: DriftSettings, study_uid: str, origin: Origin) -> bool:
    """As its charts have it, which allow for a wrong clock. An exam on no chart is taken at its stated time."""
    query = sa.select(exams.c.first_seen_at, exam_doses.c.dated_at, scanners.c.institution)
    query = query.join_from(exams, exam_doses).outerjoin(scanners).where(exams.c.study_uid == study_uid)
    exam, since = connection.execute(query).first(), now() - timedelta(days=settings.live_days)
    if exam is None or exam.first_seen_at < since:  # Rescoring an old exam flags nothing.
        return False
    if charted := connection.scalars(
        sa.select(chart_points.c.live).where(chart_points.c.exam == study_uid)
    ).all():
        return any(charted)
    is_recent = exam.dated_at >= since.astimezone().replace(tzinfo=None)
    return origin is Origin.RECEIVED and settings.is_ours(exam.institution) and is_recent
