"""Reports as one self-contained HTML file, with its pictures and charts inline."""

import base64
from dataclasses import dataclass

import cv2
import jinja2
import numpy as np
from numpy.typing import NDArray

from reconiq.acquisition.coils import coil_title
from reconiq.catalogue import MEASURES, in_order
from reconiq.presentation import labels
from reconiq.presentation.charts import curve_svg, figures
from reconiq.presentation.overlay import (
    SITE_COLOURS,
    SITE_MEANINGS,
    artefact_marks,
    measure_sites,
    measured_slice,
    overlay,
)
from reconiq.presentation.terminal import Subtitles, described
from reconiq.report import Curve, Report, Site, Status
from reconiq.volume import Volume

_MOST_ILLUSTRATED = 200  # only this many series get pictures, to keep the file small enough for a browser
_WORST_SHOWN = 3  # how many of a series' worst slices are pictured


@dataclass(frozen=True)
class _Details:
    report: Report
    facts: list[str]
    key_picture: tuple[int, str | None]
    worst_pictures: list[tuple[int, str]]
    charts: list[tuple[str, str]]
    artefact_pictures: list[tuple[str, int, str]]


class ReportPage:
    """Collects reports for one page. Pictures are drawn as each report is added, so no volume is kept in memory."""

    def __init__(self) -> None:
        self._reports: list[Report] = []
        self._details: list[_Details] = []
        self._subtitles: list[str] = []  # one for each scored report
        self._subtitle_of = Subtitles().of

    def add(self, report: Report, volume: Volume | None) -> None:
        if report.status is Status.SCORED and volume is not None and len(self._details) < _MOST_ILLUSTRATED:
            self._details.append(_details_of(report, volume))
        if report.status is Status.SCORED:
            self._subtitles.append(self._subtitle_of(report, volume))
        self._reports.append(report)

    def html(self, name: str = "report.html", **extra: object) -> str:
        scored = [report for report in self._reports if report.status is Status.SCORED]
        return template(name).render(
            details=self._details,
            scored=scored,
            subtitles=self._subtitles,
            others=[report for report in self._reports if report.status is not Status.SCORED],
            columns=_columns(scored),
            labels=labels,
            in_order=in_order,
            described=described,
            colours=SITE_COLOURS,
            meanings=SITE_MEANINGS,
            **extra,
        )


def template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader(__package__, ".")
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined).get_template(
        name
    )


def _columns(scored: list[Report]) -> dict[str | None, list[str]]:
    """The measures that were taken on any series of each modality. A phantom's inserts are too many to list."""
    listed = [
        name
        for name, entry in MEASURES.items()
        if not any(each.if_present for each in entry.methods.values())
    ]
    taken: dict[str | None, set[str]] = {}
    for report in scored:
        taken.setdefault(report.modality, set()).update(report.measures)
    return {modality: [name for name in listed if name in names] for modality, names in taken.items()}


def _details_of(report: Report, volume: Volume) -> _Details:
    evidence, key = report.evidence, measured_slice(report)
    worst = [(index, _picture(volume, index, None)) for index in evidence.worst_slices[:_WORST_SHOWN]]
    shown = [(index, picture) for index, picture in worst if picture]
    artefacts = [
        (kind, marks[0].slice, picture)
        for kind, marks in artefact_marks(report).items()
        if (picture := _picture(volume, marks[0].slice, {kind: marks}))
    ]
    measured = key, _picture(volume, key, measure_sites(report))
    return _Details(
        report, facts(volume), measured, shown, _contrast_detail(report) + figures(evidence), artefacts
    )


def _contrast_detail(report: Report) -> list[tuple[str, str]]:
    """The title and SVG of the contrast-detail curve, if the report has one."""
    if not (points := report.contrast_detail):
        return []
    curve, name = Curve([*points], [each.value for each in points.values()]), labels.curve_measure(report)
    return [("The faintest lesion by size", curve_svg(curve, "diameter, mm", labels.heading(name)))]


def _picture(volume: Volume, index: int, sites: dict[str, list[Site]] | None) -> str | None:
    """A slice as a WebP data URL, with these sites marked, or None if it cannot be shown."""
    picture = overlay(volume, index, sites)
    return None if picture is None else data_url(picture)


def data_url(picture: NDArray[np.uint8]) -> str:
    """A (row, column, RGB) picture as WebP."""
    encoded = cv2.imencode(".webp", picture[..., ::-1], [cv2.IMWRITE_WEBP_QUALITY, 92])[1]
    return f"data:image/webp;base64,{base64.b64encode(encoded.tobytes()).decode()}"


def facts(volume: Volume) -> list[str]:
    made, spacing = volume.acquisition, volume.spacing
    stated = [
        " ".join(filter(None, [made.manufacturer, made.model])),
        made.kernel and f"kernel {made.kernel}",
        made.kvp and f"{made.kvp:g} kV",
        made.ctdivol_mgy and f"CTDIvol {made.ctdivol_mgy:.3g} mGy",
        made.field_strength_t and f"{made.field_strength_t:.3g} T",
        made.coil and coil_title(made.coil),
        (made.acceleration or 1) > 1
        and f"{made.acceleration_method or 'accelerated'} × {made.acceleration:g}",
        made.strength,
        f"{volume.rows} × {volume.columns}",
        spacing and f"{spacing.row_mm:.3g} × {spacing.column_mm:.3g} mm pixels",
        volume.thickness_mm and f"{volume.thickness_mm:.3g} mm thick",
    ]
    return [str(fact) for fact in stated if fact]
