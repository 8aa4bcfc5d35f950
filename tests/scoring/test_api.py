import itertools

import pytest

import reconiq
from reconiq.errors import InvalidInput, Unavailable
from reconiq.reading import Found
from reconiq.report import Report
from reconiq.runtime.bundle import DEFAULT_BUNDLES
from reconiq.scoring.api import default_scorer, score_each
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import write_series


@pytest.fixture(scope="module")
def chest():
    return chest_volume(slices=4, pixels=256)


def test_an_array_scores_as_its_files_do(chest, tmp_path):
    write_series(chest, tmp_path)
    (files,) = reconiq.score(tmp_path)
    (array,) = reconiq.score(chest.voxels().round() + 1000, spacing=chest.spacing, hu_offset=1000)
    assert (files.source, array.source) == (str(tmp_path), None)
    assert "dprime" in files.measures and array.measures.keys() == files.measures.keys()
    for name, measure in files.measures.items():
        assert array.measures[name].value == pytest.approx(measure.value, rel=1e-4)


def test_an_unusable_reference_is_named_as_the_cause(chest, tmp_path):
    with pytest.raises(InvalidInput, match="the reference cannot be used"):
        reconiq.score(chest, reference=tmp_path / "missing")


class Scripted:
    def __init__(self, *outcomes):
        self._outcomes = itertools.cycle(outcomes)

    def score(self, volume, *, task=None, reference=None):
        if isinstance(outcome := next(self._outcomes), Exception):
            raise outcome
        return outcome


def test_a_fault_in_one_series_costs_only_that_series(chest):
    scorer = Scripted(KeyError("Smith"), InvalidInput("too odd"), Report())
    reports = [report for _, report in score_each([Found(n, chest) for n in "abc"], scorer, at_once=1)]
    assert [(r.source, r.status) for r in reports] == [("a", "failed"), ("b", "failed"), ("c", "scored")]
    assert "KeyError" in reports[0].reason and "Smith" not in reports[0].reason


def test_an_outage_ends_the_batch(chest):
    with pytest.raises(Unavailable):
        list(score_each([Found("a", chest)], Scripted(Unavailable("down"))))


def test_a_batch_reads_only_a_little_ahead(chest):
    numbers = itertools.count()
    found, _ = next(score_each((Found(str(n), chest) for n in numbers), Scripted(Report()), at_once=2))
    assert found.source == "0" and next(numbers) <= 5


def test_two_bundles_for_one_model_are_refused():
    with pytest.raises(InvalidInput, match="same model"):
        default_scorer([DEFAULT_BUNDLES / "detectability"] * 2)
