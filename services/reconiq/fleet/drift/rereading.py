"""Finding the chart that release 0.1.0 kept for a reconstruction whose headers it read differently.

It read no algorithm's strength, kind of spectral image, MR coil or acceleration. It took a blank contrast agent for
none, and an oral one for an injection. The scanner has not changed, so the chart goes on under the right names, with
its baseline and its alerts.
"""

from collections.abc import Iterator
from dataclasses import replace

import sqlalchemy as sa

from reconiq.acquisition.contrast import UNNAMED_AGENT, was_injected
from reconiq.acquisition.phases import phase_of
from reconiq.fleet.drift.tables import chart_points
from reconiq.fleet.result import Result


def as_first_read(result: Result) -> Result:
    return replace(
        result, acquisition=replace(result.acquisition, strength=None, spectral=None, acceleration=None)
    )


def earlier_phases(result: Result) -> Iterator[str]:
    """The phases that this series may have been charted under, its true one first."""
    made = result.as_typed
    yield phase_of(made)
    if made.contrast_agent == UNNAMED_AGENT:
        yield phase_of(replace(made, contrast_agent=None))
    elif made.contrast_agent and not was_injected(made):
        yield phase_of(replace(made, contrast_agent=UNNAMED_AGENT, enteric_contrast_only=False))


def was_never_reread(connection: sa.Connection, reconstruction_id: int) -> bool:
    """Whether the reconstruction's latest exam was stored by that release, which recorded no strength."""
    query = sa.select(chart_points.c.headers).where(chart_points.c.reconstruction_id == reconstruction_id)
    latest = connection.scalar(query.order_by(chart_points.c.acquired_at.desc()).limit(1))
    return "strength" not in (latest or {})
