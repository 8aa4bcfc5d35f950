from dataclasses import replace
from datetime import timedelta

import pytest

from tests.fleet.drift.exams import Fleet, series, when

PLAIN, ENHANCED = 200.0, 300.0  # each pass is known by its diameter
AGENT = {"contrast_agent": "Omnipaque"}


def charted(fleet, protocol, before, after):
    """The passes on each phase's chart. The enhanced one is the longer, and comes first, in every other exam."""
    for exam in range(4):
        later = (when(exam) + timedelta(minutes=2)).isoformat()
        first = series(exam, diameter_mm=PLAIN, protocol=protocol, **before)
        second = series(
            exam,
            diameter_mm=ENHANCED,
            slices=(50, 70)[exam % 2],
            acquired_at=later,
            protocol=protocol,
            **after,
        )
        passes = [first, replace(second, series_uid=f"{first.series_uid}.2")]
        for each in passes[:: (1, -1)[exam % 2]]:
            fleet.store.save(each)
    return {
        chart.phase: [exam.diameter_mm for exam in fleet.history(chart).exams] for chart in fleet.charts()
    }


@pytest.mark.parametrize(
    "protocol", ["ABD W/WO", "Abdomen with and without contrast", "Native + venous", "Pre/post"]
)
def test_the_agent_tells_the_two_series_of_a_protocol_apart(fleet, protocol):
    assert charted(fleet, protocol, {}, AGENT) == {
        "no agent stated": [PLAIN] * 4,
        "agent stated": [ENHANCED] * 4,
    }


@pytest.mark.parametrize(
    ("protocol", "before", "after"),
    [
        ("ABD W/WO", {"description": "Non-contrast"} | AGENT, {"description": "Post-contrast"} | AGENT),
        ("Abdomen without contrast", {}, AGENT),
        ("Abdomen", {}, AGENT),
    ],
)
def test_a_phase_that_the_headers_tell_names_the_chart(fleet, protocol, before, after):
    assert charted(fleet, protocol, before, after) == {"unenhanced": [PLAIN] * 4, "enhanced": [ENHANCED] * 4}


@pytest.mark.parametrize(("tags", "phase"), [({}, "no agent stated"), (AGENT, "agent stated")])
def test_of_passes_with_equal_headers_only_the_first_is_plotted(database, tags, phase):
    assert charted(Fleet(database), "ABD W/WO", tags, tags) == {phase: [PLAIN] * 4}
