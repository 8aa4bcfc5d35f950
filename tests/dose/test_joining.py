"""Which event a stack came from, and what an exam's events add up to."""

from dataclasses import replace
from datetime import datetime, timedelta

import pytest
from pytest import approx

from reconiq.dose.events import Event, EventKind, main_scan, total_dlp_mgy_cm
from reconiq.dose.joining import Imaged, join, least_dlp_mgy_cm, scans_in
from tests.dose.exams import SCOUT, spiral

NOON = datetime(2026, 3, 3, 12)
TRACKING = Event("9.5", EventKind.STATIONARY, None, 120, 10, 400, 32, 400)
A, B, HEAD = spiral("9.1", 8), spiral("9.2", 8.4), spiral("9.3", 50, 150, 16)


@pytest.mark.parametrize(
    ("stack", "events", "expected"),
    [
        (Imaged(("9.2",), ctdivol_mgy=8), [A, B], B),  # The UID outranks the headers' dose.
        (Imaged(("9.0",), is_localizer=True), [SCOUT, A], SCOUT),
        (Imaged(is_localizer=True), [SCOUT, A], None),
        (Imaged(ctdivol_mgy=7.5), [SCOUT, A, HEAD], A),
        (Imaged(ctdivol_mgy=8.4), [A, B], B),
        (Imaged(ctdivol_mgy=8.2), [A, B], None),
        (Imaged(ctdivol_mgy=8, kvp=100), [A], None),
        (Imaged(ctdivol_mgy=8, phantom_cm=16), [A], None),
        (Imaged(), [SCOUT, A], A),
        (Imaged(), [A, replace(A, uid="9.7")], A),
        (Imaged(), [A, HEAD], None),
        (Imaged(length_mm=280), [TRACKING, A], A),
        (Imaged(length_mm=10, ctdivol_mgy=40), [TRACKING, A], None),
        (Imaged(("9.8",), ctdivol_mgy=20), [A], None),  # Its own report has not come.
        (Imaged(ctdivol_mgy=12, acquired_at=NOON), [A], A),
        (Imaged(ctdivol_mgy=12, acquired_at=NOON + timedelta(minutes=9)), [A], None),
    ],
)
def test_a_stack_takes_a_reported_dose_only_if_it_is_clear_which(stack, events, expected):
    assert join(stack, events, [(NOON, NOON + timedelta(minutes=1))]).dose == expected


def test_a_stack_of_several_events_has_their_mean_over_its_length():
    base, vertex = spiral("9.1", 60, 40, 16), spiral("9.2", 40, 120, 16)
    dose = join(Imaged(("9.1", "9.2")), [base, vertex]).dose
    assert (dose.ctdivol_mgy, dose.dlp_mgy_cm) == approx((45, 720))
    assert join(Imaged(("9.1", "9.2")), [base]).dose is None


def test_neither_bolus_tracking_nor_a_localizer_stands_for_an_exam():
    assert [main_scan(events) for events in ([SCOUT, TRACKING, A], [TRACKING], [SCOUT])] == [
        A,
        TRACKING,
        None,
    ]


def test_a_total_is_never_that_of_only_some_scans():
    silent_scout, silent_scan = replace(SCOUT, dlp_mgy_cm=None), replace(B, dlp_mgy_cm=None)
    assert total_dlp_mgy_cm([silent_scout, A], None) == 240
    assert total_dlp_mgy_cm([silent_scan, A], None) is None
    assert total_dlp_mgy_cm([silent_scan, A], 492) == 492
    assert total_dlp_mgy_cm([A, B], 252) == 492  # The second report continued the study.


def test_the_headers_show_each_scan_once_however_many_reconstructions_it_has():
    def stack(seconds, ctdivol_mgy, length_mm):
        return Imaged(
            acquired_at=NOON + timedelta(seconds=seconds), ctdivol_mgy=ctdivol_mgy, length_mm=length_mm
        )

    scans = scans_in([stack(0, 6, 250), stack(0, 8, 400), stack(3, 9, 200), stack(70, 10, 200)])
    assert [scan.ctdivol_mgy for scan in scans] == [8, 10] and least_dlp_mgy_cm(scans) == 520
