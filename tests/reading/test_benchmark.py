from benchmarks.reading import measure, measure_batch


def test_the_benchmarks_run_small():
    timings = measure("jpeg-ls", slices=4, repeats=1)
    assert timings.keys() >= {"pydicom", "headers", "read", "score"}
    assert measure_batch(series=2, slices=2)["scored"] == 2
