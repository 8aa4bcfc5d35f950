"""Detectability and perceptual quality of CT and MR reconstructions."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reconiq.errors import ReconiqError
    from reconiq.presentation.probe_page import probe_html
    from reconiq.probing.api import probe
    from reconiq.probing.raw import RawScan
    from reconiq.report import ContrastDetail, Measure, Report, Task
    from reconiq.scoring.api import score
    from reconiq.scoring.compare import compare
    from reconiq.volume import Spacing

__all__ = [
    "ContrastDetail",
    "Measure",
    "RawScan",
    "ReconiqError",
    "Report",
    "Spacing",
    "Task",
    "compare",
    "probe",
    "probe_html",
    "score",
]

# Imported on first use, so that a command or role pays only for the libraries that it needs.
_HOMES = {
    "ContrastDetail": "report",
    "Measure": "report",
    "RawScan": "probing.raw",
    "ReconiqError": "errors",
    "Report": "report",
    "Spacing": "volume",
    "Task": "report",
    "compare": "scoring.compare",
    "probe": "probing.api",
    "probe_html": "presentation.probe_page",
    "score": "scoring.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'reconiq' has no attribute {name!r}")
    return getattr(importlib.import_module(f"reconiq.{_HOMES[name]}"), name)
