"""Whatever runs the product, its scores are those of this process."""

import pytest

import reconiq


def saved(series, folder):
    folder.mkdir()
    for number, image in enumerate(series):
        image.save_as(folder / f"{number}.dcm", enforce_file_format=True)
    return folder


def assert_scored_as_on_one_machine(report, folder):
    (expected,) = reconiq.score(folder)
    assert {"dprime", "auc_ske", "perceptual"} <= set(expected.measures)
    assert report["models"] == expected.models
    values = {name: measure["value"] for name, measure in report["measures"].items()}
    # BLAS rounds differently with another number of threads.
    assert values == pytest.approx({name: each.value for name, each in expected.measures.items()}, rel=1e-4)
