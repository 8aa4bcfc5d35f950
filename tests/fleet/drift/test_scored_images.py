"""A small run of benchmarks/drift.py, and the proof that it charts as the node does."""

import numpy as np
import pytest

from benchmarks import drift
from reconiq.fleet.drift import ewma
from tests.fleet.drift.exams import series


@pytest.mark.long
def test_a_fall_in_dose_shows_in_scored_images_and_larger_patients_do_not():
    recipes = {"thin soft tissue": drift.RECONSTRUCTIONS["thin soft tissue"]}
    scores = drift.score_fleet(24, modulated=True, pixels=384, recipes=recipes)
    rng = np.random.default_rng(0)

    fallen = drift.alarms(rng, scores.usual, scores.fallen, change_at=60, length=100, runs=15)
    assert drift.median_delay(fallen, 60) <= 15
    larger = drift.alarms(rng, scores.usual, scores.larger, change_at=60, length=200, runs=15)
    assert drift.alarms_per_1000(larger, ewma.MIN_BASELINE, 200) <= 1


def test_the_benchmark_and_the_node_alert_at_the_same_exam(fleet):
    exams = [series(exam, dose=0.85 if exam >= 40 else 1) for exam in range(70)]
    reports = [exam.stacks[0].report for exam in exams]
    measures = [name for name in drift.MEASURES if name in reports[0].measures]
    scores = np.array(
        [[report.measures[name].value for name in (*measures, "diameter_mm")] for report in reports]
    )
    alerted = next(number for number, exam in enumerate(exams) if fleet.store.save(exam) and fleet.alerts())
    assert 40 < alerted == drift.first_alarm(scores, measures)
