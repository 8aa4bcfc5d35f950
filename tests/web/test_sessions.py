import time
from contextlib import contextmanager

import pytest

from reconiq.errors import Unavailable
from reconiq.rpc.tokens import read_listing
from reconiq.web.access import SESSION_COOKIE
from reconiq.web.sessions import Sessions
from tests.web.people import LINES, NAMES, TOKENS, bearing


def log_in(client, caller="physicist"):
    cookie = client.post("/login", data={"token": TOKENS[caller]}).cookies[SESSION_COOKIE]
    client.cookies.clear()
    return {"cookie": f"{SESSION_COOKIE}={cookie}"}


def test_log_out_ends_that_session_on_every_replica_and_after_a_restart(serve, people):
    one, other = serve(tokens_file=people), serve(tokens_file=people)
    copied, at_home = log_in(one), log_in(one)
    assert other.get("/", headers=copied).status_code == 200
    for _ in range(2):
        assert one.post("/logout", headers=copied).headers["location"] == "/login"
    one.post("/logout", headers=log_in(one))
    for replica in one, other, serve(tokens_file=people, session_hours=100):
        assert [replica.get(path, headers=copied).status_code for path in ("/", "/metrics")] == [401, 401]
        assert replica.get("/", headers=at_home).status_code == 200


def test_a_session_ends_or_lapses_on_each_database(database, people, monkeypatch):
    sessions, listing = Sessions(database, 3600), read_listing(people)
    ended, kept = (sessions.begin(TOKENS["rater"]) for _ in range(2))
    sessions.end(ended, listing)
    sessions.end(ended, listing)
    assert sessions.holder(kept, listing).name == NAMES["rater"]
    for cookie in ended, "x" + ended[1:], kept[:-2], "", "é.1.2.3":
        assert sessions.holder(cookie, listing) is None
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert Sessions(database, 100 * 3600).holder(kept, listing) is None


def test_a_change_of_role_applies_to_a_session_at_once(serve, people):
    client = serve(tokens_file=people)
    session = log_in(client)
    assert client.get("/results", headers=session).status_code == 200
    people.write_text(f"{TOKENS['physicist']} rater Zoe")
    assert client.get("/results", headers=session).status_code == 403


@pytest.mark.parametrize("broken", ["read", "write"])
def test_a_log_out_that_cannot_be_recorded_says_so(serve, fleet, people, monkeypatch, broken):
    @contextmanager
    def fail(**_):
        raise Unavailable("the database cannot be used")
        yield

    client = serve(tokens_file=people)
    monkeypatch.setattr(fleet.database, broken, fail)
    session = log_in(client)
    assert client.get("/metrics", headers=session).status_code == (503 if broken == "read" else 200)
    answer = client.post("/logout", headers=session)
    assert (answer.status_code, "a copy of its cookie would still work" in answer.text) == (503, True)
    assert "Max-Age=0" in answer.headers["set-cookie"]


def test_a_bad_line_is_explained_to_its_holder_and_to_administrators_alone(serve, people):
    client = serve(tokens_file=people)
    people.write_text("\n".join([*LINES, "short"]))
    assert "Line 6 of the token file is skipped" in client.get("/", headers=bearing("administrator")).text
    answer = client.get("/", headers=bearing("physicist"))
    assert (answer.status_code, "skipped" in answer.text) == (200, False)
    assert "fewer than 16 characters" in client.post("/login", data={"token": "short"}).text
    assert "not on this server" in client.post("/login", data={"token": "other"}).text
    people.unlink()
    for answer in (
        client.post("/login", data={"token": TOKENS["bare"]}),
        client.get("/", headers=bearing("bare")),
    ):
        assert (answer.status_code, "the token file cannot be read" in answer.text) == (503, True)
