"""A small run of benchmarks/soak.py. Only the long one can tell a leak from warming up."""

import pytest

from benchmarks import soak


@pytest.mark.long
def test_a_node_takes_good_and_bad_traffic_without_a_fault(tmp_path):
    outcome = soak.run(tmp_path, minutes=0, core_share=100)
    assert outcome["series_jobs_total"] >= 3 * outcome["rounds"]
    assert not outcome["faults"] and outcome["exit_status"] == 0


def test_a_steady_rise_is_a_leak_and_warming_up_is_not():
    samples = [
        {"memory_mb": min(n, 30) * 10, "threads": 20 + n % 5, "open_files": n // 10} for n in range(90)
    ]
    flat = {name: verdict["flat"] for name, verdict in soak.judge(samples).items()}
    assert flat == {"memory_mb": True, "threads": True, "open_files": False}
