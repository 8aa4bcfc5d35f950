"""MR charts on made-up reports, in which SNR goes as the voxel's volume and resolution as one over its width."""

import random
from dataclasses import replace

import numpy as np
from pytest import approx

from benchmarks import mr_drift
from reconiq.catalogue import SEARCHES, Search
from reconiq.fleet.drift import artefacts, comparison
from reconiq.fleet.drift.alerts import acknowledge
from reconiq.fleet.drift.tables import chart_points
from reconiq.fleet.result import Origin, ScoredSeries, Stack
from reconiq.report import Anatomy, Artefact, ArtefactKind, Measure, Report
from reconiq.volume import Acquisition, Modality, Plane
from tests.fleet.drift.exams import series, when
from tests.fleet.drift.test_any_order import verdicts


def mr(exam, coil="Spine", *, gain=1.0, pixel_mm=1.0, thickness_mm=4.0, seen=(), anatomy=None, **tags):
    tags = {"station": "MR 1", "protocol": "Routine", "echo_time_ms": 10, "repetition_time_ms": 500} | tags
    rng = np.random.default_rng([exam, *f"{coil}{anatomy}{tags['station']}{tags['echo_time_ms']}".encode()])
    values = {
        "snr": 10 * gain * pixel_mm**2 * thickness_mm * rng.lognormal(0, 0.02),
        "f50_per_mm": 0.45 / pixel_mm * rng.lognormal(0, 0.02),
    }
    report = Report(
        modality="MR",
        slices=20,
        anatomy=anatomy,
        measures={name: Measure(value, 0.9 * value, 1.1 * value) for name, value in values.items()},
        artefacts=[Artefact(kind, [3]) for kind in seen],
    )
    made = Acquisition(coil=coil, acquired_at=when(exam).isoformat(), **tags)
    uid = f"2.25.{rng.integers(2**62)}"
    stack = Stack(report, made, Plane.AXIAL, thickness_mm, pixel_mm)
    return ScoredSeries(f"{uid}.1", [stack], 20, Origin.BACKFILL, uid)


def scan(fleet, exams, *coils, **options):
    for exam in exams:
        for coil in coils or ["Spine"]:
            fleet.store.save(mr(exam, coil, **options))


def test_an_alert_names_the_coil_and_says_whether_the_others_moved(fleet):
    scan(fleet, range(21), "Spine", "Head/Neck")
    scan(fleet, range(21, 29), gain=0.69)
    [alert] = fleet.alerts()
    assert alert.message.startswith("MR 1, Routine, T1 axial, Spine coil: SNR fell 3")
    assert when(20) <= alert.since <= when(21)
    assert alert.scope == "It is too early to say whether the Head/Neck coil moved too."

    scan(fleet, range(21, 29), "Head/Neck")
    assert fleet.alerts()[0].message.endswith("the Head/Neck coil did not, so suspect the coil.")

    scan(fleet, range(29, 35), "Head/Neck", gain=0.69)
    assert [each.scope[:33] for each in fleet.alerts()] == ["All of this scanner's coils moved"] * 2


def test_a_coil_is_not_blamed_while_its_other_sequences_are_steady(fleet):
    scan(fleet, range(29), echo_time_ms=100, repetition_time_ms=4000)
    scan(fleet, range(21), averages=2.0)
    scan(fleet, range(21, 27), gain=0.71, averages=1.0)
    [alert] = fleet.alerts()
    assert "averages 2 became 1" in alert.message and "other sequences are steady" in alert.scope


def test_a_change_of_voxel_is_allowed_for_and_hides_no_fault(fleet):
    scan(fleet, range(21))
    scan(fleet, range(21, 27), pixel_mm=0.7, thickness_mm=3.0)
    scan(fleet, range(27, 33), pixel_mm=0.5, thickness_mm=3.0, gain=4, acquired_pixel_mm=1.0)  # interpolated
    [chart] = fleet.charts()
    assert [alert.moved[0][:15] for alert in fleet.alerts()] == ["resolution rose"]
    trace = fleet.history(chart).traces["snr"]
    assert trace.adjusted == approx([40] * 33, rel=0.08) and str(trace.voxel) == "1 × 1 × 4 mm"

    scan(fleet, range(21), station="MR 2")
    scan(fleet, range(21, 26), station="MR 2", pixel_mm=1.2, gain=0.7)  # The larger voxel restores the SNR.
    assert fleet.alerts()[0].moved[0].startswith("SNR fell")


def test_scanners_are_compared_at_one_voxel_whatever_they_call_the_coil(fleet):
    scan(fleet, range(8), "Spine", pixel_mm=0.7)
    scan(fleet, range(8), "8CTL456", station="MR 2", gain=1.5)
    [group] = fleet.read(comparison.compare, fleet.charts()[0].protocol_id)
    first, second = (row.measures for row in group.rows)
    assert second["snr"].value / first["snr"].value == approx(1.5, rel=0.04)
    assert second["f50_per_mm"].value == approx(first["f50_per_mm"].value, rel=0.04)


def test_a_recurring_artefact_alerts_at_its_third_exam_and_ends_when_it_is_gone(fleet):
    scan(fleet, range(22))
    scan(fleet, [22, 23], seen=["zipper"])
    assert not fleet.alerts()
    scan(fleet, [24], seen=["zipper"])
    assert fleet.alerts()[0].moved == ["zipper in 3 of the last 3 exams"]
    scan(fleet, [25])
    scan(fleet, [26, 27], seen=["zipper"])
    [alert] = fleet.alerts()
    assert (alert.moved, alert.since) == (["zipper in 5 of the last 6 exams"], when(22))
    assert fleet.history(fleet.charts()[0]).artefacts["zipper"] == [22, 23, 24, 26, 27]
    scan(fleet, range(28, 48))
    assert [each.outcome for each in fleet.alerts(active=False)] == ["recovered"]


def test_a_new_artefact_replaces_an_alert_that_was_acknowledged(fleet):
    scan(fleet, range(21))
    scan(fleet, range(21, 52), gain=0.7)
    acknowledge(fleet.database, fleet.alerts()[0].id)
    scan(fleet, range(52, 55), gain=0.7, seen=["spike"])
    assert "spike in 3 of the last 3 exams" in fleet.alerts()[0].moved


def test_a_search_that_is_added_for_ct_is_charted_too(fleet, monkeypatch):
    monkeypatch.setattr(artefacts, "SEARCHES", [*SEARCHES[:1], Search(ArtefactKind.SHADING, Modality.CT, "")])
    for exam in range(24):
        [stack] = (scored := series(exam)).stacks
        report = replace(stack.report, artefacts=[Artefact("shading", [0])] * (exam > 20))
        fleet.store.save(replace(scored, stacks=[replace(stack, report=report)]))
    assert fleet.alerts()[0].moved == ["shading in 3 of the last 3 exams"]


def test_a_phantom_under_a_patients_protocol_has_its_own_chart(fleet):
    scan(fleet, range(3))
    scan(fleet, range(2), anatomy=Anatomy.PHANTOM, gain=10)
    found = [(chart.role, chart.exams) for chart in fleet.charts()]
    assert found == [("T1 axial, Spine coil", 3), ("T1 axial phantom, Spine coil", 2)]


def test_a_chart_that_was_kept_without_its_coil_carries_on(fleet):
    scan(fleet, range(21), None)
    scan(fleet, range(21, 26), None, gain=0.7)
    with fleet.database.write() as connection:
        connection.execute(chart_points.update().values(headers={}))  # Release 0.1.0 read fewer headers.
    [before] = fleet.alerts()
    scan(fleet, [26], gain=0.7, acceleration=2.0, strength="SmartSpeed AI")
    assert [(chart.coil, chart.exams) for chart in fleet.charts()] == [("Spine", 27)]
    assert [alert.id for alert in fleet.alerts()] == [before.id]


def test_the_order_of_storing_changes_no_verdict(new_fleet):
    rng = random.Random(0)
    story = [
        mr(
            exam,
            coil,
            pixel_mm=rng.uniform(0.7, 1.1),
            gain=0.7 if coil == "Spine" and exam > 21 else 1,
            seen=["zipper"] * (exam > 26),
        )
        for exam in range(31)
        for coil in ("Spine", "Head/Neck")
    ]
    found = []
    for order in (story, rng.sample(story, len(story))):
        fleet = new_fleet()
        for scored in order:
            fleet.store.save(scored)
        found.append(verdicts(fleet))
        assert len(fleet.alerts()) == 2
    assert found[0] == found[1]


def test_the_benchmark_the_alert_and_the_drawn_limits_agree(fleet):
    rng = np.random.default_rng(0)
    exams = [mr(exam, gain=rng.lognormal(0, 0.2) * (0.7 if exam >= 30 else 1)) for exam in range(60)]
    scores = np.full((len(exams), len(mr_drift.MEASURES)), np.nan)
    for row, exam in zip(scores, exams, strict=True):
        for name, measure in exam.stacks[0].report.measures.items():
            row[mr_drift.MEASURES.index(name)] = measure.value
    alerted = next(number for number, exam in enumerate(exams) if fleet.store.save(exam) and fleet.alerts())
    assert 30 < alerted == mr_drift.first_mr_alarm(np.c_[scores, np.zeros((len(exams), len(mr_drift.KINDS)))])

    trace = fleet.history(fleet.charts()[0]).traces["snr"]
    assert [trace.smoothed[at] <= trace.lower[at] for at in (-2, -1)] == [False, True]
    assert (
        trace.centre[-1] / trace.lower[-1] < trace.upper[-1] / trace.centre[-1]
    )  # A fall is flagged sooner.
