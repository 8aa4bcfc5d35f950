from reconiq.report import Measure
from tests.fleet.drift.test_mr import mr, scan


def test_the_pages_of_a_failing_coil(fleet, client):
    scan(fleet, range(21), "<Spine>", acceleration=2.0)
    scan(fleet, range(21, 26), "<Spine>", acceleration=2.0, gain=0.7, seen=["zipper"])
    fleet.scan(range(1))
    [alert] = fleet.alerts()
    home, chart, result = (
        client.get(path, follow_redirects=True).text
        for path in ("/", f"/charts/{alert.chart_id}", "/results/1")
    )
    for page in (client.get("/alerts").text, chart):
        assert "&lt;Spine&gt; coil" in page and "SNR fell" in page and "zipper in 5 of the last" in page
    assert home.count("<table>") == 2
    assert "Given for a voxel of 1 × 1 × 4 mm" in chart and chart.count("<rect x=") == 5
    assert "&lt;Spine&gt;" in result and "Acceleration" in result
    protocol_id = fleet.charts()[0].protocol_id
    assert "For a voxel of 1 × 1 × 4 mm" in client.get(f"/compare?protocol={protocol_id}").text


def test_a_lesion_in_mr_has_no_hounsfield_units(fleet, client):
    for exam in range(8):
        made = mr(exam)
        made.stacks[0].report.measures["threshold_percent"] = Measure(2.0, 1.9, 2.1)
        fleet.store.save(made)
    compared, reviewed = (client.get(path).text for path in ("/compare", "/review?since=2026-03-01"))
    assert "Lesion of 5 mm<" in compared
    assert "MR, 8 exams" in reviewed and "20 HU" not in reviewed
