"""The shipped Prometheus rules, judged by promtool on what a real node's `/metrics` said."""

import json
import subprocess
import tempfile
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.programs import program

RULES = Path(__file__).parents[2] / "deploy/prometheus/alerts.yml"
PHASE_MINUTES = 45  # longer than any rule about an outage takes to fire or to clear


def scrape(node):
    """Each sample's value, by its series as Prometheus would name it."""
    values = {'up{job="reconiq"}': 1}
    for family in text_string_to_metric_families(node.get("/metrics").text):
        for sample in family.samples if family.name.startswith("reconiq") else ():
            labels = (
                f"{key}={json.dumps(text)}" for key, text in {"job": "reconiq", **sample.labels}.items()
            )
            values[f"{sample.name}{{{','.join(labels)}}}"] = sample.value
    return values


def assert_fires_and_clears(alert, before, during, after):
    """The three scrapes are played one after another, for `PHASE_MINUTES` each.

    A gauge holds its value. A counter grows in each minute by as much as it grew since the previous scrape.
    """
    scrapes, inputs = [before, during, after], []
    for name in before | during | after:
        values, total = [], 0
        for earlier, later in zip([before, *scrapes], scrapes, strict=False):
            for _ in range(PHASE_MINUTES):
                total += later.get(name, 0) - earlier.get(name, 0)
                values.append(str(total if "_total{" in name else later.get(name, "stale")))
        inputs.append({"series": name, "values": " ".join(values)})
    checks = [
        {
            "expr": f'count(ALERTS{{alertname="{alert}",alertstate="firing"}})',
            "eval_time": f"{phase * PHASE_MINUTES - 1}m",
            "exp_samples": [{"labels": "{}", "value": 1}] * (phase == 2),
        }
        for phase in (1, 2, 3)
    ]
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump({"rule_files": [str(RULES)], "tests": [case]}, file)
        file.flush()
        done = subprocess.run(
            [program("promtool"), "test", "rules", file.name], capture_output=True, text=True
        )
    assert done.returncode == 0, done.stdout + done.stderr
