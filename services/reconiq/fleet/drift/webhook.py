"""Post each change of a live alert's or a flag's status to the webhook, and retry while the receiver is down.

Each post describes the alert as it stands at the time of posting, so a late delivery never revives an alert that
has ended.
"""

import html
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import httpx
from pydantic_core import to_jsonable_python

from reconiq import trust
from reconiq.database.engine import Database
from reconiq.errors import Unavailable
from reconiq.fleet.drift.alerts import NAMED_ALERTS, Alert, alert_from_row
from reconiq.fleet.drift.settings import DriftSettings
from reconiq.fleet.drift.shifts import Outcome
from reconiq.fleet.drift.tables import alerts
from reconiq.fleet.limits import flags
from reconiq.fleet.limits.tables import flags as flag_table
from reconiq.fleet.outbox import Kind, deliver
from reconiq.fleet.qa import alerts as qa
from reconiq.fleet.qa.tables import qa_alerts

FORMAT = 1  # the version of the JSON payload, which each post states
_TIMEOUT_S = 15
_FIRST_PHANTOM_ID = 10**9


def notify_next(database: Database, settings: DriftSettings, ca_file: Path | None = None) -> bool:
    """Send the next notice in the outbox, and return whether one was due.

    Raises `Unavailable` if the notice must be tried again.
    """

    def send(alert_id: int) -> None:
        this = alerts.c.id == alert_id
        with database.read() as connection:
            row = connection.execute(NAMED_ALERTS.where(this)).first()
            alert = row and alert_from_row(connection, row)
        if row and alert and alert.status != row.notified:
            _post(_payload(alert), alert.raised_at, settings, ca_file)
            with database.write() as connection:
                connection.execute(alerts.update().where(this).values(notified=alert.status))

    def send_flag(flag_id: int) -> None:
        with database.read() as connection:
            flag = flags.by_id(connection, flag_id)
        # A flag that was withdrawn before anyone heard of it is no news.
        if flag and flag.status != (flag.notified or flags.Status.RESOLVED):
            _post(_flag_payload(flag), flag.raised_at, settings, ca_file)
            with database.write() as connection:
                this = flag_table.update().where(flag_table.c.id == flag_id)
                connection.execute(this.values(notified=flag.status))

    def send_phantom(alert_id: int) -> None:
        with database.read() as connection:
            alert = qa.by_id(connection, alert_id)
        if alert.status != alert.notified:
            _post(_phantom_payload(alert), alert.raised_at, settings, ca_file)
            with database.write() as connection:
                this = qa_alerts.update().where(qa_alerts.c.id == alert_id)
                connection.execute(this.values(notified=alert.status))

    senders = {Kind.ALERT: send, Kind.PHANTOM: send_phantom, Kind.FLAG: send_flag}
    return any(deliver(database, kind, sender) for kind, sender in senders.items())


def _envelope(kind: str, status: str, message: str) -> dict[str, Any]:
    # Chat services show `text`, and read <...> in it as a link or a mention.
    text = html.escape(f"[{status}] {message}", quote=False)
    return {"format": FORMAT, "kind": kind, "status": status, "message": message, "text": text}


def _flag_payload(flag: flags.Flag) -> dict[str, Any]:
    """A flag has every field of an alert, and a number that no alert has, so one receiver can take both."""
    shared = ("scanner", "scanner_id", "protocol", "raised_at", "acknowledged_at", "ended_at")
    fields = {
        **{name: getattr(flag, name) for name in (*shared, "study_uid", "result_id")},
        **dict.fromkeys(["role", "phase", "coil"], ""),
        **dict.fromkeys(["chart_id", "scope", "until"]),
        "id": -flag.id,
        "live": True,
        "inherited": False,
        "since": flag.dated_at,
        "moved": flag.reasons,
        "changes": [],
        "outcome": flag.ended_at and Outcome.WITHDRAWN,
    }
    return to_jsonable_python(_envelope("exam", flag.status, flag.message) | fields)


def _phantom_payload(alert: qa.QaAlert) -> dict[str, Any]:
    """Like a flag, it has every field of a drift alert, and a number that none has."""
    shared = (
        "scanner",
        "scanner_id",
        "protocol",
        "chart_id",
        "result_id",
        "live",
        "since",
        "until",
        "outcome",
    )
    fields = {
        **{name: getattr(alert, name) for name in (*shared, "raised_at", "acknowledged_at", "ended_at")},
        **dict.fromkeys(["phase", "coil"], ""),
        "id": _FIRST_PHANTOM_ID + alert.id,
        "role": "phantom",
        "scope": None,
        "inherited": False,
        "moved": alert.reasons,
        "changes": [],
    }
    return to_jsonable_python(_envelope("phantom", alert.status, alert.message) | fields)


def _payload(alert: Alert) -> dict[str, Any]:
    # A user's own text is left out, since it might name a patient.
    left_out = ("note", "notes", "acknowledged_by", "superseded", "unwatched", "present_from")
    fields = {name: value for name, value in asdict(alert).items() if name not in left_out}
    return to_jsonable_python(_envelope("drift", alert.status, alert.message) | fields)


def _post(
    payload: dict[str, Any], raised_at: datetime, settings: DriftSettings, ca_file: Path | None
) -> None:
    if settings.webhook_url is None:
        return
    # The key includes the time of raising. An alert is raised again when a reset is undone, and the receiver
    # must not drop that post as a duplicate.
    key = f"reconiq-alert-{payload['id']}-{raised_at:%Y%m%dT%H%M%S%f}-{payload['status']}"
    headers = {"Idempotency-Key": key}
    if settings.webhook_token:
        headers["Authorization"] = f"Bearer {settings.webhook_token.get_secret_value()}"
    url = str(settings.webhook_url.get_secret_value())
    try:
        with httpx.stream(
            "POST",
            url,
            json=payload,
            headers=headers,
            timeout=_TIMEOUT_S,
            verify=trust.tls_context(ca_file),
        ) as response:
            if not response.is_success:
                raise Unavailable(f"the webhook answered {response.status_code}")
    except httpx.HTTPError as error:
        raise Unavailable(f"the webhook cannot be reached ({trust.failure(error)})") from None
