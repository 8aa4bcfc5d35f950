"""Storing a dose report, with its typed text masked as a series' is."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import sqlalchemy as sa

from reconiq.dose.events import DoseReport
from reconiq.fleet.exam_tables import dose_reports
from reconiq.fleet.result import acquired_at, dated_at
from reconiq.fleet.words import with_texts
from reconiq.volume import Acquisition, Modality

if TYPE_CHECKING:
    from reconiq.fleet.store import ResultStore


def keep_report(
    connection: sa.Connection, store: "ResultStore", report: DoseReport, accession_hash: str | None
) -> bool:
    """Store a report, in the place of any copy that has its UID. Returns False if that copy says the same."""
    typed = [report.acquisition, *(Acquisition(protocol=event.protocol) for event in report.events)]
    # A report that is moved to the right patient must not count as two patients.
    forms = store.words.mask(connection, typed, report.marks and report.marks | {report.series_uid})
    acquisition = with_texts(report.acquisition, forms)
    events = [replace(event, protocol=forms.get(event.protocol or "")) for event in report.events]
    row = {
        "study_uid": report.study_uid,
        "instance_uid": report.instance_uid,
        "written_at": report.written_at,
        "accession_hash": accession_hash,
        "scanner_id": store.scanners.identify(connection, Modality.CT, acquisition),
        "protocol_id": store.protocols.identify(connection, Modality.CT, acquisition),
        "acquired_at": acquired_at(acquisition),
        "total_dlp_mgy_cm": report.total_dlp_mgy_cm,
        "acquisition": asdict(acquisition) | {"image_type": list(acquisition.image_type)},
        "events": [asdict(event) for event in events],
    }
    this = (dose_reports.c.study_uid == report.study_uid) & (
        dose_reports.c.instance_uid == report.instance_uid
    )
    old = connection.execute(sa.select(*dose_reports.c[tuple(row)]).where(this)).mappings().first()
    if old and dict(old) == row:
        return False
    statement = dose_reports.update().where(this) if old else dose_reports.insert()
    connection.execute(statement, row | {"dated_at": dated_at(acquisition)})
    return True
