import io

import openpyxl

from tests import programs
from tests.fleet.review.site import BODY, TODAY, set_limits

DAY = {"since": "2026-03-02", "until": "2026-03-02"}


def test_the_page_and_the_command_give_one_review(fleet, client, tmp_path):
    assert "There are no patient exams in this period" in client.get("/review").text
    fleet.scan(TODAY, dose=4, ctdivol_mgy=32.0, **BODY)
    fleet.scan([16], station="CT 2", **BODY)
    set_limits(fleet, dprime=2.8)

    page = client.get("/review", params=DAY).text
    assert page.index("What to do first") < page.index("Lower the dose by about 7") < page.index("Signature")
    assert "All scanners" not in client.get("/review", params=DAY | {"protocol": "", "scanner": 2}).text
    assert client.get("/review", params={"since": "yesterday"}).status_code == 400
    book = openpyxl.load_workbook(io.BytesIO(client.get("/review.xlsx", params=DAY).content))
    assert book["To do"]["C2"].value == "CT 1"

    options = ("review", "--data-dir", tmp_path, "--since", "2026/03/02", "--until", "2026-03-02")
    files = [part for kind in ("html", "xlsx", "csv") for part in (f"--{kind}", tmp_path / f"review.{kind}")]
    printed = programs.reconiq(*options, *files, check=True).stdout
    assert "13 exams of 1 protocol" in printed and "1. Chest, CT 1: Lower the dose" in printed
    assert (tmp_path / "review.html").read_bytes() == client.get("/review.html", params=DAY).content
    assert list(openpyxl.load_workbook(tmp_path / "review.xlsx")["Figures"].values) == list(
        book["Figures"].values
    )
    assert "ends in .html" in programs.reconiq(*options, "--html", tmp_path / "reconiq.db").stderr
