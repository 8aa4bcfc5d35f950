import json
import re
import threading
import time
from contextlib import closing
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from unittest.mock import patch

import httpx
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from reconiq.database.schema import now
from reconiq.demo.fleet import Scanner
from reconiq.demo.tour import demo_settings, feed, running_node
from reconiq.errors import Unavailable
from reconiq.fleet import outbox
from reconiq.fleet.drift.alerts import acknowledge
from reconiq.fleet.drift.metrics import DriftCollector
from reconiq.fleet.drift.resets import reset_baseline
from reconiq.fleet.drift.settings import DriftSettings
from reconiq.fleet.drift.webhook import notify_next
from reconiq.fleet.limits import flags
from reconiq.fleet.result import Origin
from reconiq.node.stores import open_database
from reconiq.synthetic.phantom import WATER, phantom_volume
from reconiq.volume import Acquisition, Modality
from tests.fleet.drift.exams import START
from tests.programs import free_port

STATION = 'CT "1" <!channel>'


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(
            (self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        )
        self.send_response(self.server.status)
        self.end_headers()


@pytest.fixture
def hook():
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.status = [], 204
        url = f"http://127.0.0.1:{server.server_port}/hook"
        server.settings = DriftSettings(webhook_url=url, webhook_token="t0ken")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def drift(fleet, **options):
    fleet.scan(range(24), station=STATION, **options)
    fleet.scan(range(24, 38), station=STATION, dose=0.4, **options)
    return fleet.alerts()[0]


def test_each_change_of_status_is_posted_once(fleet, hook):
    alert = drift(fleet)
    for act in (
        lambda: None,
        lambda: acknowledge(fleet.database, alert.id, note="seen on Mrs Doe's scan"),
        lambda: reset_baseline(fleet.database, alert.chart_id, "intended"),
    ):
        act()
        while notify_next(fleet.database, hook.settings):
            pass

    assert [body["status"] for _, body in hook.posts] == ["firing", "acknowledged", "resolved"]
    headers, body = hook.posts[0]
    assert (headers["Authorization"], body["scanner"], body["message"]) == (
        "Bearer t0ken",
        STATION,
        alert.message,
    )
    assert "<" not in body["text"] and "Doe" not in str(hook.posts)
    released = (
        "format id status message text scanner scanner_id protocol role phase chart_id moved changes inherited "
        "live since until raised_at acknowledged_at ended_at"
    )
    assert (body["format"], set(body)) == (1, {*released.split(), "outcome", "coil", "scope", "kind"})


def test_an_upgrade_and_its_rollback_post_nothing_about_an_open_alert(fleet, hook):
    drift(fleet)
    for exam, method in [(38, 1), (39, 2), (40, 1)]:
        fleet.scan([exam], station=STATION, dose=0.4, method=method)
        while notify_next(fleet.database, hook.settings):
            pass
    assert [body["status"] for _, body in hook.posts] == ["firing"]


def test_an_alert_outlasts_an_outage_and_arrives_as_it_then_stands(fleet, hook, monkeypatch):
    alert = drift(fleet)
    with pytest.raises(Unavailable, match="cannot be reached") as error:
        notify_next(fleet.database, DriftSettings(webhook_url=f"http://127.0.0.1:{free_port()}/secret"))
    assert "secret" not in str(error.value)

    hook.status = 503
    monkeypatch.setattr(outbox, "now", lambda: now() + timedelta(hours=1))
    with pytest.raises(Unavailable, match="503"):
        notify_next(fleet.database, hook.settings)
    reset_baseline(fleet.database, alert.chart_id, "intended")

    hook.status = 200
    monkeypatch.setattr(outbox, "now", lambda: now() + timedelta(days=30))
    while notify_next(fleet.database, hook.settings):
        pass
    assert [body["status"] for _, body in hook.posts] == ["firing", "resolved"]
    assert not any(fleet.read(outbox.outstanding).values())


def scraped(fleet, days=10):
    """The metrics this long after the fleet's first exam."""
    registry = CollectorRegistry()
    registry.register(DriftCollector(fleet.database))
    with patch("reconiq.fleet.drift.metrics.now", lambda: START + timedelta(days=days)):
        families = text_string_to_metric_families(generate_latest(registry).decode())
    return {family.name: family.samples for family in families}


def test_prometheus_sees_an_alert_until_it_is_acknowledged(fleet):
    alert = drift(fleet)
    metrics = scraped(fleet)
    assert [(sample.labels["scanner"], sample.value) for sample in metrics["reconiq_drift_alert"]] == [
        (STATION, 1)
    ]
    beyond = {sample.labels["measure"] for sample in metrics["reconiq_drift_severity"] if sample.value >= 1}
    assert beyond == {"dprime", "noise_hu"}
    acknowledge(fleet.database, alert.id)
    assert [sample.value for sample in scraped(fleet)["reconiq_drift_alert"]] == [0]


def test_a_chart_leaves_the_metrics_when_it_is_not_fed_unless_its_alert_is_firing(fleet):
    alert = drift(fleet)
    assert [sample.value for sample in scraped(fleet, days=900)["reconiq_drift_alert"]] == [1]
    acknowledge(fleet.database, alert.id)
    assert scraped(fleet, days=91)["reconiq_drift_severity"]
    assert (
        scraped(fleet, days=92)["reconiq_drift_severity"]
        == scraped(fleet, days=92)["reconiq_drift_alert"]
        == []
    )
    fleet.scan([24 * 91], station=STATION)
    assert scraped(fleet, days=92)["reconiq_drift_severity"]


def test_a_backfill_notifies_nobody(fleet, hook):
    drift(fleet, origin=Origin.BACKFILL)
    assert not notify_next(fleet.database, hook.settings)
    assert [sample.value for sample in scraped(fleet)["reconiq_drift_alert"]] == [0]


def test_a_flag_is_posted_with_every_field_of_an_alert_and_a_number_of_its_own(fleet, hook):
    fleet.scan(range(21), station=STATION)
    fleet.scan(range(21, 26), station=STATION, ctdivol_mgy=24.0)
    while notify_next(fleet.database, hook.settings):
        pass
    flags.acknowledge(fleet.database, [1], note="Mrs Doe moved")
    assert notify_next(fleet.database, hook.settings)

    alert, *exams = (body for _, body in hook.posts)
    assert (alert["kind"], alert["moved"]) == ("drift", ["dose rose 200% and d′ did not"])
    assert [(body["id"], body["status"]) for body in exams] == [
        *((number, "firing") for number in (-1, -2, -3)),
        (-1, "acknowledged"),
    ]
    assert set(exams[0]) == {*alert, "study_uid", "result_id"}
    assert "<" not in exams[0]["text"] and "Doe" not in str(hook.posts)
    assert len({headers["Idempotency-Key"] for headers, _ in hook.posts}) == 5


def test_a_node_posts_one_exam_at_eight_times_the_dose_and_then_a_tripled_dose(tmp_path, hook):
    scanner = Scanner("CT", Modality.CT, 25, mishaps={14: 8}, wasteful_at=20, waste=3)
    settings = demo_settings(tmp_path).model_copy(update={"drift": hook.settings})
    with running_node(settings) as addresses, closing(open_database(settings)) as database:
        feed([scanner], addresses["dicom"], database, lambda count: None)
        while notify_next(database, hook.settings):
            pass
    posts = sorted((body for _, body in hook.posts), key=lambda body: body["since"])
    ratio = re.match(r"dose is (\S+) times the usual", posts[0]["moved"][0])[1]
    assert (posts[0]["kind"], float(ratio)) == ("exam", pytest.approx(8, rel=0.15))
    [alert] = (body for body in posts if body["kind"] == "drift")
    rise = re.search(r"dose rose (\d+)% and d′ did not", alert["message"])[1]
    assert float(rise) == pytest.approx(200, abs=30)


def test_water_that_reads_high_alerts_at_the_first_of_eight_scans_until_one_passes(tmp_path, hook):
    def send(days, water_hu, ring):
        def scans(end):
            for day in days:
                at = (datetime.now() - timedelta(days=8 - day, hours=1)).isoformat(timespec="seconds")
                made = Acquisition(station="CT 1", protocol="Daily QA", kvp=120.0, acquired_at=at)
                yield phantom_volume([WATER] * 3, water_hu=water_hu, ring=ring, seed=day, acquisition=made)

        feed(
            [SimpleNamespace(scans=scans, exams=days[-1] + 1)],
            addresses["dicom"],
            database,
            lambda count: None,
        )

    def posted(count):
        deadline = time.monotonic() + 60
        while len(found := [each for _, each in hook.posts if each["kind"] == "phantom"]) < count:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return found

    settings = demo_settings(tmp_path).model_copy(update={"drift": hook.settings})
    with running_node(settings) as addresses, closing(open_database(settings)) as database:
        send([0], 15, (45, 15))
        [first] = posted(1)
        assert first["status"] == "firing" and re.search(
            r"Water reads 1[45]\..*show a ring", first["message"]
        )
        metrics = httpx.get(addresses["http"] + "/metrics", trust_env=False).text
        assert re.search(r"reconiq_phantom_alert{.*} 1", metrics)
        send(range(1, 8), 15, (45, 15))
        send([8], 0, None)
        assert [(each["id"], each["outcome"]) for each in posted(2)] == [
            (first["id"], None),
            (first["id"], "recovered"),
        ]
