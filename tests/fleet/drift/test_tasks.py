"""A site changes the lesion of a protocol. Values for two lesions never meet on a chart or in a comparison."""

from dataclasses import replace

import pytest
from pytest import approx

from reconiq.catalogue import MEASURES
from reconiq.fleet.drift import comparison
from reconiq.report import Measure, Task
from tests.fleet.drift.exams import series

FAINT = Task(5, 10)


def scan(fleet, exams, task, *, stated=True, **options):
    """d′ is proportional to the lesion's contrast."""
    for exam in exams:
        [stack] = (scored := series(exam, **options)).stacks
        dprime = Measure(
            *(each * task.contrast_hu / 20 for each in vars(stack.report.measures["dprime"]).values())
        )
        measures = stack.report.measures | {"dprime": dprime}
        report = replace(stack.report, measures=measures, task=task if stated else Task())
        fleet.store.save(replace(scored, stacks=[replace(stack, report=report)]))


@pytest.mark.parametrize("stated", [True, False])
def test_a_new_task_starts_a_new_baseline_only_for_the_measures_that_depend_on_it(fleet, stated):
    fleet.scan(range(24))  # These state no task, which means the default one.
    scan(fleet, range(24, 26), Task())
    scan(fleet, range(26, 31), FAINT, stated=stated)
    [chart] = fleet.charts()
    assert bool(fleet.alerts()) is not stated
    if stated:
        assert "dprime" in chart.learning and all(MEASURES[name].uses_task for name in chart.learning)
        assert "5 mm at 10 HU" in chart.versions["dprime"]
        drawn = fleet.history(chart).traces["dprime"].measured
        assert [value is not None for value in drawn] == [False] * 26 + [True] * 5


def test_scanners_are_compared_and_advised_only_on_one_task(fleet):
    def rows():
        [group] = fleet.read(comparison.compare, fleet.charts()[0].protocol_id)
        assert group.task == FAINT
        return group.rows

    scan(fleet, range(12), Task(), diameter_mm=280, station="CT 1")
    scan(fleet, range(1, 13), FAINT, diameter_mm=280, station="CT 2")
    behind, changed = rows()
    assert "dprime" in behind.other_versions and "dprime" not in behind.measures and behind.advice is None
    assert "noise_hu" in behind.measures
    scan(fleet, range(13, 23), FAINT, diameter_mm=280, station="CT 1")
    caught_up, changed = rows()
    assert caught_up.measures["dprime"].value == approx(changed.measures["dprime"].value, rel=0.05)
