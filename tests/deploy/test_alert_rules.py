"""The alert rules as the chart installs them, judged by promtool."""

import subprocess

import pytest
import yaml

from tests.deploy.chart import of_kind, render
from tests.deploy.containers import CHECKOUT
from tests.programs import program

CASES = CHECKOUT / "deploy/prometheus/alerts.test.yml"


def rules():
    return of_kind(render({"monitoring": {"enabled": True}}), "PrometheusRule")["metrics"]["spec"]


@pytest.mark.long
def test_every_alert_of_a_release_carries_its_namespace(tmp_path):
    """The rules' own cases are run again, on series that are labelled as the ServiceMonitor labels them."""
    (tmp_path / "alerts.yml").write_text(yaml.safe_dump(rules()))
    scraped = 'job="reconiq",namespace="imaging",service="reconiq-metrics"'
    cases = yaml.safe_load(CASES.read_text().replace('job="reconiq"', scraped))
    for case in cases["tests"]:
        for check in case["alert_rule_test"]:
            for alert in check.get("exp_alerts", []):
                alert["exp_labels"]["namespace"] = "imaging"
    (tmp_path / "cases.yml").write_text(yaml.safe_dump(cases))
    command = [program("promtool"), "test", "rules", tmp_path / "cases.yml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_has_a_case_in_which_it_fires_and_then_clears():
    cleared = set()
    for case in yaml.safe_load(CASES.read_text())["tests"]:
        fired = set()
        for check in case["alert_rule_test"]:  # Each alert's checks are in the order of time.
            if "exp_alerts" in check:
                fired.add(check["alertname"])
            elif check["alertname"] in fired:
                cleared.add(check["alertname"])
    assert cleared == {rule["alert"] for group in rules()["groups"] for rule in group["rules"]}
