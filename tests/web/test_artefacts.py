"""A zipper reaches every output, with its picture, even in a series of which nothing can be measured."""

import base64
import re

import cv2
import numpy as np
import pydicom

from reconiq.pacs.reports.identity import Edition
from reconiq.pacs.reports.structured import structured_report
from reconiq.pacs.reports.summary import summary_image
from reconiq.pacs.revisits import Holdings
from reconiq.pacs.series import score_series
from reconiq.presentation.page import ReportPage
from reconiq.report import Artefact, Status
from reconiq.scoring.api import default_scorer
from reconiq.synthetic.dicom import write_series
from reconiq.volume import Modality, Spacing, Units, Volume


def marked_rows(picture):
    """The rows of a picture, as shares of its height, that are mostly pink."""
    first, green, last = picture.astype(int).transpose(2, 0, 1)
    return np.flatnonzero((np.minimum(first, last) > green + 20).mean(axis=1) > 0.3) / len(picture)


def decoded(content):
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)


def test_a_zipper_is_named_and_pictured_without_any_measure(fleet, client, tmp_path, monkeypatch):
    scorer = default_scorer()
    monkeypatch.setattr("reconiq.scoring.assessor.methods_for", lambda *_: [])
    images = np.random.default_rng(0).rayleigh(50, (6, 128, 128)).astype("f4")
    images[4, 32] *= 8
    volume = Volume(images.round(), 128, 128, Modality.MR, Units.ARBITRARY, Spacing(5, 1, 1))
    paths = write_series(volume, tmp_path / "series")
    header = pydicom.dcmread(paths[0], stop_before_pixels=True)
    series = score_series(header.SeriesInstanceUID, paths, scorer, Holdings(fleet.store))
    result = fleet.store.get(*fleet.store.save(series))
    report = result.report
    assert (report.status, report.measures, report.artefacts) == (
        Status.SCORED,
        {},
        [Artefact("zipper", [4])],
    )

    assert "Artefact: zipper in image 5. A line of noise" in client.get(f"/results/{result.id}").text
    thumbnail = client.get(f"/results/{result.id}/image.jpg").content
    page = ReportPage()
    page.add(report, volume)
    [inline] = re.findall(r'base64,([^"]+)" alt="Zipper in image 5', page.html())
    summary = summary_image(Edition(result), header, thumbnail).pixel_array
    for picture in (decoded(thumbnail), decoded(base64.b64decode(inline)), summary[:512]):
        rows = marked_rows(picture)
        assert 0.22 < rows.min() < 32.5 / 128 < rows.max() < 0.29

    [cover] = series.covers.values()
    document = structured_report(Edition(result), cover, None)
    assert "Artefact: zipper in image 5" in [each.value for each in document.iterall() if each.VR == "UT"]
