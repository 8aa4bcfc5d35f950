import pytest

from benchmarks import header_parser
from benchmarks.processes import by_cores
from benchmarks.reading import measure


@pytest.mark.long
def test_the_benchmarks_run_small():
    timings = measure("jpeg-ls", slices=4, repeats=1)
    assert timings.keys() >= {"pydicom", "headers", "read", "score"}
    assert all(cost.peak_mb > 20 for costs in by_cores(series=2, slices=2).values() for cost in costs)


def test_the_parsers_benchmark_runs_small():
    timings = header_parser.measure(count=3, repeats=1)
    assert timings["files"] == 3 and timings.keys() >= {"reconiq_headers_us", "pydicom_headers_us"}
