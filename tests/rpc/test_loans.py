"""What is lent to a series gives the same report in process and over gRPC."""

from dataclasses import replace

import numpy as np
import pytest

from reconiq.borrowed import Borrowed, LentDiameter, LentResolution, PairRecord
from reconiq.errors import InvalidInput
from reconiq.report import Curve, Measure
from reconiq.rpc.loans import borrowed_from_proto, borrowed_to_proto
from reconiq.rpc.resume import fingerprint
from reconiq.volume import Plane


@pytest.fixture(scope="module")
def whole(live, chest):
    return live.score(chest)


@pytest.fixture(scope="module")
def cropped(chest):
    rows, columns = chest.rows // 3, chest.columns // 2
    voxels = chest.voxels()[:, rows : 2 * rows, columns // 2 : columns // 2 + columns]
    return replace(chest, slices=voxels, rows=rows, columns=columns)


def loan(report, factor=1.1):
    f50 = report.measures["f50_per_mm"].value
    curves = report.evidence.curves
    return Borrowed(
        LentResolution(curves["mtf"], Measure(f50, f50 / factor, f50 * factor), "a wide series"),
        LentDiameter(Measure(250, 240, 260), "another series"),
    )


def test_a_cropped_series_takes_what_is_lent_and_says_so(live, client, cropped, whole):
    assert {"f50_per_mm", "diameter_mm", "dprime"} <= set(live.score(cropped).unmeasured)
    borrowed = loan(whole)
    report = client.score(cropped, borrowed=borrowed)
    assert report == live.score(cropped, borrowed=borrowed)
    assert report.measures["f50_per_mm"] == borrowed.resolution.f50_per_mm
    assert report.measures["diameter_mm"] == Measure(250, 240, 260)
    assert report.borrowed["dprime"] == report.borrowed["f50_per_mm"] == "a wide series"
    assert report.borrowed["diameter_mm"] == "another series" and "noise_hu" not in report.borrowed


def test_a_doubtful_loan_widens_the_interval_of_dprime(live, cropped, whole):
    sure, doubtful = (live.score(cropped, borrowed=loan(whole, f)).measures["dprime"] for f in (1.001, 1.3))
    assert doubtful.value == pytest.approx(sure.value)
    assert doubtful.low < sure.low and doubtful.high > sure.high


def test_a_series_that_has_its_own_values_ignores_a_loan(live, chest, whole):
    assert live.score(chest, borrowed=loan(whole)) == whole and not whole.borrowed


def test_a_loan_gives_no_diameter_to_a_reformat(live, cropped, whole):
    report = live.score(replace(cropped, plane=Plane.CORONAL), borrowed=loan(whole))
    assert "diameter_mm" in report.unmeasured


def test_a_loan_survives_its_message_and_changes_the_fingerprint(chest, whole):
    curves = whole.evidence.curves
    pair = PairRecord(curves["mtf"], curves["nps"], Measure(0.4, 0.3, 0.5), Curve([0.0, 1.0], [2.0, 3.0]))
    borrowed = replace(loan(whole), transfer=[pair, pair], transfer_source="2 pairs")
    assert borrowed_from_proto(borrowed_to_proto(borrowed)) == borrowed
    assert fingerprint(chest, None, None, {}, borrowed) != fingerprint(chest, None, None, {})


@pytest.mark.parametrize(
    "mtf", [Curve([0, 1], [1]), Curve([1, 0], [1, 0]), Curve([0, 1], [1, np.nan]), Curve([0, 1], [1, 0.9])]
)
def test_a_malformed_loan_is_refused(whole, mtf):
    message = borrowed_to_proto(loan(whole))
    message.resolution.mtf.x[:], message.resolution.mtf.y[:] = mtf
    with pytest.raises(InvalidInput, match="a borrowed MTF"):
        borrowed_from_proto(message)
