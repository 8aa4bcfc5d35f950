"""Posting each change of a live alert's status, however long the receiver is away.

What is posted is the alert as it stands then, so a late delivery never revives one that has ended.
"""

import html
from dataclasses import asdict
from typing import Any

import httpx
from pydantic_core import to_jsonable_python

from reconiq.database.engine import Database
from reconiq.errors import Unavailable
from reconiq.fleet.drift.alerts import NAMED_ALERTS, Alert, alert_from_row
from reconiq.fleet.drift.settings import DriftSettings
from reconiq.fleet.drift.tables import alerts
from reconiq.fleet.outbox import Kind, deliver

FORMAT = 1
_TIMEOUT_S = 15


def notify_next(database: Database, settings: DriftSettings) -> bool:
    """Returns whether a notice was due. Raises `Unavailable` if it must be tried again."""

    def send(alert_id: int) -> None:
        this = alerts.c.id == alert_id
        with database.read() as connection:
            row = connection.execute(NAMED_ALERTS.where(this)).first()
        if row and (alert := alert_from_row(row)).status != row.notified:
            _post(alert, settings)
            with database.write() as connection:
                connection.execute(alerts.update().where(this).values(notified=alert.status))

    return deliver(database, Kind.ALERT, send)


def _payload(alert: Alert) -> dict[str, Any]:
    # Chat services show `text`, and read <...> in it as a link or a mention.
    text = html.escape(f"[{alert.status}] {alert.message}", quote=False)
    extras = {"format": FORMAT, "status": alert.status, "message": alert.message, "text": text}
    left_out = ("note", "acknowledged_by", "superseded")  # the first two might name a patient
    fields = {name: value for name, value in asdict(alert).items() if name not in left_out}
    return to_jsonable_python(extras | fields)


def _post(alert: Alert, settings: DriftSettings) -> None:
    if settings.webhook_url is None:
        return
    # An alert is raised anew when its chart resumes, and must not then pass for a repeat.
    headers = {
        "Idempotency-Key": f"reconiq-alert-{alert.id}-{alert.raised_at:%Y%m%dT%H%M%S%f}-{alert.status}"
    }
    if settings.webhook_token:
        headers["Authorization"] = f"Bearer {settings.webhook_token.get_secret_value()}"
    url = str(settings.webhook_url.get_secret_value())
    try:
        with httpx.stream("POST", url, json=_payload(alert), headers=headers, timeout=_TIMEOUT_S) as response:
            if not response.is_success:
                raise Unavailable(f"the webhook answered {response.status_code}")
    except httpx.HTTPError as error:  # its text may hold the address, which is often the secret
        raise Unavailable(f"the webhook cannot be reached ({type(error).__name__})") from None
