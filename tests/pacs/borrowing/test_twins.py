"""The node pairs two reconstructions of one exposure, and lends what they show to later exams."""

import pytest

from tests.pacs.borrowing.exams import denoised, exposure, physics, series


def plain(exam=1, **tags):
    return series(exposure(noise_seed=exam), "plain", exam, **tags)


def smooth(exam=1, dose=1.0, **tags):
    return series(denoised(exposure(noise_seed=exam, dose=dose)), "smooth", exam, **tags)


def through_the_twin(exam):
    twin = exposure(noise_seed=exam)
    return physics().score(denoised(twin), reference=twin).measures


@pytest.mark.parametrize("order", [(plain, smooth), (smooth, plain)])
def test_the_twin_is_found_in_either_order_without_any_tag(site, order):
    site.take(*(each() for each in order))
    report, expected = site.report("smooth"), through_the_twin(1)
    assert 'series "plain"' in report.borrowed["reference"]
    assert expected["contrast_kept"].value < 0.8
    for name in ("dprime", "contrast_kept"):
        assert report.measures[name].value == pytest.approx(expected[name].value, rel=0.01)
    assert not site.report("plain").borrowed and "contrast_kept" in site.report("plain").unmeasured


def test_a_later_exam_without_a_twin_gets_the_remembered_transfer(site_on_each_database):
    site = site_on_each_database
    site.take(
        plain(1), smooth(1), smooth(2), plain(3), smooth(4, StationName="Another"), smooth(5, dose=0.25)
    )
    later = site.report("smooth", 2)
    assert "pair" in later.borrowed["dprime"]
    assert later.measures["dprime"].value == pytest.approx(through_the_twin(2)["dprime"].value, rel=0.2)
    # A conventional series has the same headers, and another scanner or noise level is not spoken for.
    for name, exam in (("plain", 3), ("smooth", 4), ("smooth", 5)):
        assert "dprime" not in site.report(name, exam).borrowed


def test_a_second_exposure_is_no_twin(site):
    site.take(series(exposure(noise_seed=9), "plain"), smooth())
    assert "reference" not in site.report("smooth").borrowed
