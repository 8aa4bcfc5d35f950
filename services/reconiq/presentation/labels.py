"""What each measure is called, and how its value is written."""

from typing import NamedTuple

from reconiq.report import Measure


class Label(NamedTuple):
    label: str
    unit: str
    digits: int
    meaning: str


MEASURES = {
    "dprime": Label("d′", "", 2, "Detectability of a faint lesion against the noise; higher is better"),
    "auc_ske": Label("AUC, round nodule", "", 3, "Learned observer in this scan's lung; 0.5 is chance"),
    "auc_sks": Label("AUC, elliptical nodule", "", 3, "The same, with the nodule's angle unknown"),
    "auc_hotelling": Label("AUC, Hotelling", "", 3, "Linear observer on the round nodule"),
    "noise_hu": Label("Noise", "HU", 1, "Standard deviation in uniform tissue"),
    "f50_per_mm": Label("Resolution f50", "/mm", 3, "Where the MTF falls to half; higher is sharper"),
    "diameter_mm": Label("Diameter", "mm", 0, "Water-equivalent size of the patient"),
    "perceptual": Label("Perceptual", "", 2, "Learned preference; higher is better"),
    "perceptual_reference": Label("Perceptual, to reference", "", 2, "Likeness to the reference; 0 is alike"),
}


def label_of(name: str) -> Label:
    """A newer server may send measures that this release does not know."""
    return MEASURES.get(name) or Label(name, "", 3, "")


def in_order(measures: dict[str, Measure]) -> list[tuple[str, Measure]]:
    return [(name, measures[name]) for name in dict.fromkeys([*MEASURES, *measures]) if name in measures]


def format_number(name: str, value: float) -> str:
    return f"{value:z.{label_of(name).digits}f}"


def format_interval(name: str, measure: Measure) -> str:
    return f"{format_number(name, measure.low)} to {format_number(name, measure.high)}"


def format_measure(name: str, measure: Measure) -> str:
    """Such as `12.3 HU (12.1 to 12.5)`."""
    value = f"{format_number(name, measure.value)} {label_of(name).unit}".rstrip()
    return f"{value} ({format_interval(name, measure)})"


def by_reason(unmeasured: dict[str, str]) -> dict[str, list[str]]:
    """The labels of the measures that each reason accounts for."""
    reasons: dict[str, list[str]] = {}
    for name, reason in unmeasured.items():
        reasons.setdefault(reason, []).append(label_of(name).label)
    return reasons


def printable(text: str) -> str:
    """File names may hold terminal escapes, and bytes that are not text at all."""
    return "".join(
        character if character.isprintable() else "\N{REPLACEMENT CHARACTER}" for character in text
    )
