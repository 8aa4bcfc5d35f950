"""Drift in real images that reach a running node by C-STORE."""

from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from reconiq.synthetic.chest import chest_volume
from tests.node.nodes import Node
from tests.pacs.sending import SCANNER, datasets, send
from tests.servers import eventually


def exam(number, at, dose):
    volume = chest_volume(slices=2, pixels=256, seed=number % 3, noise_seed=number, dose=dose)
    return list(datasets(replace(volume, acquisition=replace(SCANNER, acquired_at=at.isoformat()))))


@pytest.mark.long
def test_a_fault_alerts_although_the_clock_was_reset_to_2000_over_a_restart(tmp_path):
    def scan(node, numbers, start, dose):
        for number in numbers:
            assert set(send(node.dicom_port, exam(number, start + timedelta(hours=number), dose))) == {0}
        eventually(lambda: node.metric("reconiq_series") == 0, explain=node.log.read_text)

    with Node(tmp_path) as node:
        scan(node, range(22), datetime.now().replace(microsecond=0) - timedelta(days=1), 1)
        assert node.metric("reconiq_drift_charts", state="stable") == 1
    with Node(tmp_path) as node:
        scan(node, range(22, 30), datetime(2000, 1, 1), 1.7**-2)
        assert node.metric("reconiq_drift_alert") == 1
        assert "after exams with later dates" in node.get("/scanners/1").text
