"""A token for each role, and a bare one. The `people` fixture writes them to a file."""

from reconiq.database.schema import now
from reconiq.pacs import tables

NAMES = {"rater": "Ann Lee", "viewer": "Vik Rao", "physicist": "Zoë Müller", "administrator": "Ada Osei"}
TOKENS = {caller: f"0123456789abcdef-{caller}" for caller in [*NAMES, "bare"]}
LINES = [*(f"{TOKENS[role]} {role} {name}" for role, name in NAMES.items()), TOKENS["bare"]]


def bearing(caller):
    return {"authorization": f"Bearer {TOKENS[caller]}"} if caller in TOKENS else {}


def quarantine(fleet, series_uid):
    failed = {
        "state": "quarantined",
        "sender": "PACS",
        "reason": "the worker died",
        "attempts": 3,
        "images": 1,
    }
    times = {"received_at": now(), "due_at": now(), "dispatched": False}
    with fleet.database.write() as connection:
        connection.execute(tables.series.insert().values(series_uid=series_uid, **failed, **times))
