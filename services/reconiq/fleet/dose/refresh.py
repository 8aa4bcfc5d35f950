"""Working out the rows of `series_doses` and `exam_doses`.

They follow from an exam's current results and reports alone, so the order in which those came does not matter.
"""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from reconiq.dose.events import Event, main_scan, total_dlp_mgy_cm
from reconiq.dose.joining import Join, join, least_dlp_mgy_cm, scans_in
from reconiq.dose.ssde import ssde_mgy
from reconiq.errors import Unmeasurable
from reconiq.fleet.dose.evidence import STACKS, Rows, events_in, imaged, periods_of, reports_of, stacks_of
from reconiq.fleet.dose.records import DoseChange, Source
from reconiq.fleet.exam_tables import dose_reports, exam_doses, series_doses
from reconiq.fleet.qa.labels import LABELLED, Labels
from reconiq.fleet.result import Cohort, Origin, Stack
from reconiq.fleet.tables import protocols, results
from reconiq.report import Status
from reconiq.volume import Modality

_FILED_BY = ("acquired_at", "dated_at", "scanner_id", "protocol_id")


def enter_stack(connection: sa.Connection, result_id: int, stack: Stack) -> None:
    """Give a new CT result its row, with the facts that `results` has no column for. `refresh` fills in the rest."""
    if stack.report.modality != Modality.CT:
        return
    positions_mm = stack.standing.place.positions_mm if stack.standing else []
    diameter = stack.report.measures.get("diameter_mm")
    row = {
        "result_id": result_id,
        "image_event_uids": sorted(stack.event_uids),
        "length_mm": max(positions_mm) - min(positions_mm) + (stack.thickness_mm or 0)
        if positions_mm
        else None,
        "diameter_mm": diameter and diameter.value,
    }
    connection.execute(series_doses.insert(), row)


def retire_stacks(connection: sa.Connection, result_ids: Collection[int]) -> None:
    if result_ids:
        connection.execute(series_doses.delete().where(series_doses.c.result_id.in_(result_ids)))


def refresh_alone(connection: sa.Connection, result_ids: Collection[int]) -> None:
    """Work out the dose of results that name no study, and so have only their headers."""
    stacks: Rows = list(connection.execute(STACKS.where(results.c.id.in_(result_ids))))
    for stack in stacks:
        _update_series(connection, stack, Join())


def refresh(connection: sa.Connection, study_uid: str, origin: Origin) -> DoseChange | None:
    """Bring an exam's rows up to date, and say what changed if anything did."""
    stacks = stacks_of(connection, [study_uid])[study_uid]
    reports = reports_of(connection, [study_uid])[study_uid]
    if not (stacks or reports):
        return None
    events, periods = events_in(reports), periods_of(reports)
    joins = {stack.id: join(imaged(stack), events, periods) for stack in stacks if stack.result_id}
    changed = [stack.id for stack in stacks if _update_series(connection, stack, joins.get(stack.id))]

    ranked = sorted(stacks, key=_rank, reverse=True)
    row = dict.fromkeys(exam_doses.c.keys()) | {"study_uid": study_uid}
    row |= _by_report(ranked, joins, reports, events) if reports else _by_headers(ranked)
    if not (row["filed_with_id"] and row["cohort"] in LABELLED):
        row["cohort"] = _label_of(connection, row) or row["cohort"]
    this = exam_doses.c.study_uid == study_uid
    old = connection.execute(exam_doses.select().where(this)).mappings().first()
    if differs := (old is None or dict(old) != row):
        connection.execute(exam_doses.update().where(this) if old else exam_doses.insert(), row)
    return DoseChange(study_uid, changed, origin) if changed or differs else None


def follow_merges(connection: sa.Connection, column: str, entry_id: int) -> None:
    """Move exams after the results and reports that have left an entry. `column` is "scanner_id" or "protocol_id"."""
    of_result = sa.select(results.c[column]).where(results.c.id == exam_doses.c.filed_with_id)
    of_report = (
        sa.select(dose_reports.c[column])
        .where(dose_reports.c.study_uid == exam_doses.c.study_uid)
        .order_by(dose_reports.c.written_at, dose_reports.c.instance_uid)
        .limit(1)
    )
    owner = sa.func.coalesce(of_result.scalar_subquery(), of_report.scalar_subquery())
    connection.execute(exam_doses.update().where(exam_doses.c[column] == entry_id).values({column: owner}))


def _label_of(connection: sa.Connection, exam: dict[str, Any]) -> Cohort | None:
    """The label of an exam that has only a dose report, lossy images or reformats, if it changes the exam's cohort."""
    series_uid = connection.scalar(
        sa.select(results.c.series_uid).where(results.c.id == exam["filed_with_id"])
    )
    protocol = connection.scalar(
        sa.select(protocols.c.fingerprint).where(protocols.c.id == exam["protocol_id"])
    )
    label = Labels.load(connection, series_uid or "").of(exam["study_uid"], series_uid or "", protocol or "")
    return label if label is Cohort.PHANTOM or exam["cohort"] in LABELLED else None


def _update_series(connection: sa.Connection, stack: sa.Row[Any], joined: Join | None) -> bool:
    """Store a CT result's dose, and return whether it changed."""
    if stack.result_id is None:
        return False
    event = joined.dose if joined else None
    row = _dose(event, stack) | {"event_uid": event and event.uid, "dlp_mgy_cm": event and event.dlp_mgy_cm}
    if all(getattr(stack, name) == value for name, value in row.items()):
        return False
    connection.execute(series_doses.update().where(series_doses.c.result_id == stack.id), row)
    return True


def _dose(event: Event | None, stack: sa.Row[Any]) -> dict[str, Any]:
    """The columns that both tables have, for a stack's size and an event's CTDIvol, or else the headers'."""
    if event:
        # The headers' phantom is the event's too, unless the two values show that they refer to different ones.
        agrees = abs((stack.stated_ctdivol_mgy or 0) / (event.ctdivol_mgy or 1) - 1) < 0.25
        phantom_cm = event.phantom_cm or (stack.stated_phantom_cm if agrees else None)
        source, ctdivol_mgy = Source.REPORT, event.ctdivol_mgy
    else:
        source, ctdivol_mgy, phantom_cm = Source.HEADERS, stack.stated_ctdivol_mgy, stack.stated_phantom_cm
    row = {
        "source": source if ctdivol_mgy else None,
        "ctdivol_mgy": ctdivol_mgy,
        "phantom_cm": phantom_cm,
        "diameter_mm": stack.diameter_mm,
    }
    try:
        ssde = ssde_mgy(ctdivol_mgy, phantom_cm, stack.diameter_mm, stack.anatomy)
    except Unmeasurable as reason:
        return row | {"ssde_mgy": None, "withheld": str(reason)}
    return row | {"ssde_mgy": ssde, "withheld": None}


def _rank(stack: sa.Row[Any]) -> tuple[bool, bool, bool, float]:
    """How well a stack stands for its exam: scored, as it was reconstructed, CT, and then by CTDIvol times length.

    One that shows the patient's size counts double, so that it beats a narrow view of the same scan.
    """
    length_mm = stack.length_mm or (stack.slices or 0) * (stack.thickness_mm or 1)
    weight = (stack.stated_ctdivol_mgy or 1e-3) * length_mm * (2 if stack.diameter_mm else 1)
    is_original = stack.cohort in (Cohort.PATIENT, Cohort.PHANTOM)
    return stack.status == Status.SCORED, is_original, stack.modality == Modality.CT, weight


def _filed_with(stack: sa.Row[Any]) -> dict[str, Any]:
    return {name: getattr(stack, name) for name in (*_FILED_BY, "modality", "cohort")} | {
        "filed_with_id": stack.id
    }


def _by_headers(ranked: Rows) -> dict[str, Any]:
    main = ranked[0]
    row = _filed_with(main) | {"result_id": main.id}
    if main.result_id is None:
        return row
    scans = scans_in(imaged(stack) for stack in ranked if stack.result_id)
    return row | _dose(None, main) | {"least_dlp_mgy_cm": least_dlp_mgy_cm(scans)}


def _by_report(
    ranked: Rows, joins: dict[int, Join], reports: Rows, events: Sequence[Event]
) -> dict[str, Any]:
    scan = main_scan(events)
    images = [stack for stack in ranked if stack.id in joins and stack.scanner_id and stack.protocol_id]
    main = next((stack for stack in images if scan in joins[stack.id].events), None)
    row = {name: getattr(reports[0], name) for name in _FILED_BY}
    cohort = Cohort.PHANTOM if reports[0].acquisition["quality_control"] else Cohort.PATIENT
    row |= {"modality": Modality.CT, "cohort": cohort, "source": Source.REPORT}
    row["dlp_mgy_cm"] = total_dlp_mgy_cm(events, reports[-1].total_dlp_mgy_cm)
    if images:
        row |= _filed_with(main or images[0])
    if main:
        return row | _dose(scan, main) | {"result_id": main.id}
    if scan is None:
        return row | {"withheld": "the dose report lists no scan with a CTDIvol"}
    reason = "no series could be joined to the main scan" if images else "the exam's images have not come"
    return row | {"ctdivol_mgy": scan.ctdivol_mgy, "phantom_cm": scan.phantom_cm, "withheld": reason}
