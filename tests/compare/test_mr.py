from dataclasses import replace

import reconiq
from reconiq.demo.spine import spine_volume
from reconiq.presentation.comparison import comparison_html, print_comparison
from reconiq.volume import Acquisition


def spine(noise, **tags):
    return spine_volume(slices=3, noise=noise, pixel_mm=1.4, seed=1, acquisition=Acquisition(**tags))


def test_two_mr_series_are_compared_in_their_own_measures_and_settings(capsys):
    a = spine(0.01, coil="<b>Spine", acceleration=1.0, acquired_pixel_mm=1.4)
    b = replace(spine(0.02, acceleration=4.0, acquired_pixel_mm=1.4, strength="AiCE"), thickness_mm=2.0)
    comparison = reconiq.compare(a, b)
    assert {"snr", "f50_per_mm"} <= comparison.differences.keys()
    summary = comparison.to_json()["summary"]
    for part in (
        "% lower SNR",
        "acceleration 1 against 4",
        "0.50 times the volume",
        "A learned reconstruction",
    ):
        assert part in summary
    print_comparison(comparison)
    html = comparison_html(comparison)
    for shown in (capsys.readouterr().out, html):
        assert "lower SNR" in shown and "Resolution f50" in shown and "dose" not in shown
    assert "<b>Spine" not in html
    assert 0 < html.index("<h2>A: ") < html.index("<h2>B: ")


def test_a_series_does_not_differ_from_itself():
    summary = reconiq.compare(spine(0.01), spine(0.01)).summary
    assert summary.startswith("Against A, B has no clear difference in SNR") and summary.count(".") == 1
