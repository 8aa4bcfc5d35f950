"""What a well-behaved Orthanc never does: short pages, cut answers, refusals."""

import json
import threading
from contextlib import contextmanager
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from reconiq.errors import InvalidInput, Misconfigured, Unavailable
from reconiq.pacs.retrieve import dicomweb

DAY = date(2024, 3, 1)
PART = b"--b\r\nContent-Type: application/dicom\r\n\r\npixels\r\n--\r\n"
SERIES = {
    "whole": (200, 2 * PART + b"--b--\r\n"),
    "cut": (200, 2 * PART),
    "short": (200, PART + b"--b--\r\n"),
    "partial": (206, 2 * PART + b"--b--\r\n"),
    "offline": (503, b""),
}


class Archive(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        last, offset = address.path.rpartition("/")[2], int(parse_qs(address.query).get("offset", [0])[0])
        if self.headers["Authorization"] != "Bearer t0ken":
            status, body = 401, b""
        elif last in SERIES:
            status, body = SERIES[last]
        else:
            studies = [{"0020000D": {"Value": [f"1.{number}"]}} for number in range(5)]
            series = [{"0020000E": {"Value": [uid]}, "00201209": {"Value": [2]}} for uid in SERIES]
            page = (studies if last == "studies" else series)[offset : offset + 2]
            status, body = (200, json.dumps(page).encode()) if page else (204, b"")
        self.send_response(status)
        self.send_header("Content-Type", 'multipart/related; type="application/dicom"; boundary="b"')
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serving(handler):
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/rs"
        server.shutdown()


@pytest.fixture
def url():
    with serving(Archive) as address:
        yield address


def test_every_page_is_read_and_only_whole_series_are_kept(url, tmp_path):
    count = 0
    for study in dicomweb.studies(url, DAY, DAY, tmp_path, "t0ken"):
        count += 1
        assert [path.read_bytes() for path in study.folder.rglob("*.dcm")] == [b"pixels\r\n--"] * 2
        assert [uid for uid in SERIES if f"series {uid} was left out" not in study.problem] == ["whole"]
    assert (count, list(tmp_path.iterdir())) == (5, [])


def test_mistakes_are_named(url, tmp_path):
    with pytest.raises(Unavailable, match="refused the credentials"):
        next(dicomweb.studies(url, DAY, DAY, tmp_path))
    with pytest.raises(InvalidInput, match="before it begins"):
        next(dicomweb.studies(url, DAY, date(2023, 1, 1), tmp_path))
    with pytest.raises(Misconfigured, match="https://"):
        next(dicomweb.studies("pacs/rs", DAY, DAY, tmp_path))


def test_a_server_that_warns_of_more_results_but_will_not_give_them_is_reported(tmp_path):
    class Capped(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            matches = [{"0020000D": {"Value": ["1.1"]}}] if "StudyDate=20240301" in self.path else []
            if matches:
                self.send_header("Warning", "299 pacs: There are 7 additional results that can be requested")
            self.end_headers()
            self.wfile.write(json.dumps(matches).encode())

    with serving(Capped) as url:
        problems = [study.problem for study in dicomweb.studies(url, DAY, DAY, tmp_path)]
    assert problems == ["studies of 2024-03-01 may be missing, as the server caps its answers"]
