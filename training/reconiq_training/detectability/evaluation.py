"""How the exported observer does on patients that it never saw, through the code that serves it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from reconiq.measures.scan import Scan
from reconiq.report import Report
from reconiq.scoring.detectability import AUCS, DetectabilityAssessor

THIN_MM = 2.5


def evaluate(assessor: DetectabilityAssessor, scans: Iterable[tuple[int, Scan]]) -> dict[str, Any]:
    """Figures for thin and thick slices. A group with no scan is left out."""
    rows: dict[str, list[list[float]]] = {"thin": [], "thick": []}
    for patient, scan in scans:
        aucs = [measure.value for measure in assessor.aucs(scan, Report())]
        rows["thin" if scan.thickness_mm <= THIN_MM else "thick"].append([patient, *aucs])
    return {group: _summary(np.array(found)) for group, found in rows.items() if found}


def _summary(rows: np.ndarray) -> dict[str, Any]:
    patients, aucs = rows[:, 0], rows[:, 1:]
    return {
        "patients": len(set(patients)),
        "series": len(rows),
        "median": dict(zip(AUCS, np.median(aucs, axis=0).round(3).tolist(), strict=True)),
        "lowest": dict(zip(AUCS, aucs.min(axis=0).round(3).tolist(), strict=True)),
        "least_lead_over_hotelling": round(float((aucs[:, 0] - aucs[:, 2]).min()), 3),
    }
