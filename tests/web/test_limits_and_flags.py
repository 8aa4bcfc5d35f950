"""The Limits page, flagged exams, and the scanner page's menu and marked exam."""

import json
import re

from reconiq.fleet.limits import flags
from reconiq.fleet.limits.levels import Limits
from tests.fleet.drift.exams import LUNG, SOFT, series


def drawn(page):
    return json.loads(re.search(r'id="history">(.*?)</script>', page.text, re.DOTALL)[1])


def menu(page):
    choices = re.search(r'<select name="chart".*?</select>', page.text, re.DOTALL)[0]
    return re.findall(r">([^<>]+?) · .*?</option>", choices)


def test_limits_are_entered_by_hand_or_from_a_file_and_flag_an_exam_until_it_is_seen(fleet, client):
    fleet.scan([0], diameter_mm=280)
    form = {"name": "Chest", "from_mm": ["", "300"], "to_mm": ["300", ""], "ctdivol_mgy": ["7,5", "<b>"]}
    refused = client.post("/limits", data=form)
    assert refused.status_code == 400 and "Row 2: CTDIvol" in refused.text
    assert 'value="7,5"' in refused.text and "<b>" not in refused.text
    assert client.post("/limits", data=form | {"ctdivol_mgy": ["7,5", "15"]}).status_code == 303
    assert client.post("/limits/import", files={"table": b"Protocol;SNR\nBrain;20"}).status_code == 303
    assert [limit.values for limit in fleet.read(Limits.load).all] == [
        {"snr": 20},
        {"ctdivol_mgy": 7.5},
        {"ctdivol_mgy": 15},
    ]
    assert "No exam has come with this name yet" in client.get("/limits").text
    assert 'value="7.5"' in client.get("/limits?protocol=1").text
    assert "Chest,,300,7.5" in client.get("/limits.csv").text
    assert "under 300 mm: CTDIvol 7.5 mGy" in client.get("/history").text

    fleet.scan([1, 2], diameter_mm=280, ctdivol_mgy=30.0)
    assert "2 flagged exams" in client.get("/alerts").text
    client.post("/flags/acknowledge", data={"flags": "1 2", "note": "Repeated on purpose"})
    assert fleet.read(flags.firing_count) == 0
    assert "Repeated on purpose" in client.get("/alerts").text


def test_a_chart_opened_from_an_exam_holds_it_and_marks_it(fleet, client):
    ids = [fleet.store.save(series(exam, method=1 + (exam > 5)))[0] for exam in range(14)]
    [lung] = fleet.store.save(series(3, LUNG))
    for result_id in (*ids[::3], lung):
        data = drawn(client.get(f"/scanners/1?exam={result_id}&exams=4"))
        assert data["exams"][data["marked"]]["result_id"] == result_id
        assert data["traces"]["dprime"]["measured"][data["marked"]]
    assert "is not on this chart" in client.get(f"/scanners/1?exam={ids[0]}&chart=2").text


def test_the_chart_menu_is_in_order_of_name_and_can_be_searched(fleet, client):
    for exam, protocol in enumerate(["Chest 10", "Abdomen", "Chest 2"]):
        fleet.scan([exam], *(SOFT, LUNG)[: 1 + (exam == 2)], protocol=protocol)
    assert menu(client.get("/scanners/1")) == ["Abdomen", "Chest 2", "Chest 2", "Chest 10"]
    assert menu(client.get("/scanners/1?order=latest")) == ["Chest 2", "Chest 2", "Abdomen", "Chest 10"]
    assert menu(client.get("/scanners/1?search=LUNG+chest&chart=1")) == ["Chest 2"]
    assert "None of 4 charts" in client.get("/scanners/1?showing=attention").text
