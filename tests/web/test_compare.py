import re

from tests.fleet.drift.exams import when


def words_of(response):
    assert response.status_code == 200
    return " ".join(re.sub(r"<[^>]*>", " ", response.text).split())


def test_the_page_compares_two_protocols_or_two_times_and_labels_each_side(fleet, client):
    body = {"diameter_mm": 280, "ctdi_phantom_cm": 32}
    fleet.scan(range(6, 26), **body)
    fleet.scan(range(26, 36), protocol="Chest HD", dose=2, ctdivol_mgy=16.0, **body)

    page = words_of(client.get("/compare?protocol=1&other=2"))
    assert "A Chest &ensp; B Chest HD" in page
    assert re.search(r"A CT 1 .* 8\.0 32 cm 10\.6 .* B CT 1 .* 16\.0 .* −(49|5[01])% dose", page)

    page = words_of(client.get(f"/compare?protocol=1&day={when(16).date()}"))
    assert re.search(
        r"Before CT 1 .*10 exams 1 March .* After CT 1 .*10 exams 2 March .* No change shown", page
    )

    assert "Choose protocol B" in words_of(client.get("/compare?by=protocols&protocol=2&other=2"))
    assert "Choose the day" in words_of(client.get("/compare?by=dates&day="))
    assert "Needs 8 exams" in words_of(client.get("/compare?day=0001-01-01"))
    assert [client.get(f"/compare?{query}").status_code for query in ("day=soon", "by=x", "other=9")] == [
        400,
        400,
        404,
    ]
