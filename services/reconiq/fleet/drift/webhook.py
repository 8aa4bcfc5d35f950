"""Post each change of a live alert's status to the webhook, and retry for as long as the receiver is down.

Each post describes the alert as it stands at the time of posting, so a late delivery never revives an alert that
has ended.
"""

import html
from dataclasses import asdict
from pathlib import Path
from typing import Any

import httpx
from pydantic_core import to_jsonable_python

from reconiq import trust
from reconiq.database.engine import Database
from reconiq.errors import Unavailable
from reconiq.fleet.drift.alerts import NAMED_ALERTS, Alert, alert_from_row
from reconiq.fleet.drift.settings import DriftSettings
from reconiq.fleet.drift.tables import alerts
from reconiq.fleet.outbox import Kind, deliver

FORMAT = 1  # the version of the JSON payload, which each post states
_TIMEOUT_S = 15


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
            _post(alert, settings, ca_file)
            with database.write() as connection:
                connection.execute(alerts.update().where(this).values(notified=alert.status))

    return deliver(database, Kind.ALERT, send)


def _payload(alert: Alert) -> dict[str, Any]:
    # Chat services show `text`, and read <...> in it as a link or a mention.
    text = html.escape(f"[{alert.status}] {alert.message}", quote=False)
    extras = {"format": FORMAT, "status": alert.status, "message": alert.message, "text": text}
    # A user's own text is left out, since it might name a patient.
    left_out = ("note", "notes", "acknowledged_by", "superseded", "unwatched", "present_from")
    fields = {name: value for name, value in asdict(alert).items() if name not in left_out}
    return to_jsonable_python(extras | fields)


def _post(alert: Alert, settings: DriftSettings, ca_file: Path | None) -> None:
    if settings.webhook_url is None:
        return
    # The key includes the time of raising. An alert is raised again when a reset is undone, and the receiver
    # must not drop that post as a duplicate.
    headers = {
        "Idempotency-Key": f"reconiq-alert-{alert.id}-{alert.raised_at:%Y%m%dT%H%M%S%f}-{alert.status}"
    }
    if settings.webhook_token:
        headers["Authorization"] = f"Bearer {settings.webhook_token.get_secret_value()}"
    url = str(settings.webhook_url.get_secret_value())
    try:
        with httpx.stream(
            "POST",
            url,
            json=_payload(alert),
            headers=headers,
            timeout=_TIMEOUT_S,
            verify=trust.tls_context(ca_file),
        ) as response:
            if not response.is_success:
                raise Unavailable(f"the webhook answered {response.status_code}")
    except httpx.HTTPError as error:
        raise Unavailable(f"the webhook cannot be reached ({trust.failure(error)})") from None
