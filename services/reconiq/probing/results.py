"""What a probe found: for one task, for one method, and for several methods side by side."""

from dataclasses import asdict, dataclass, field
from typing import Any

from reconiq.probing.planting import Trial
from reconiq.probing.structure import Structure
from reconiq.report import Measure, Task
from reconiq.volume import FloatArray, Image, Modality

NO_PROCESSING = "no processing"
FIGURES = {
    "contrast_kept": "contrast kept",
    "dprime_before": "d′ before",
    "dprime_after": "d′ after",
    "dprime_ratio": "d′ ratio",
    "threshold_before": "threshold before",
    "threshold_after": "threshold after",
}
UNITS = {Modality.CT: "HU", Modality.MR: "%"}


@dataclass(frozen=True)
class TaskResult:
    """The figures for one size and contrast. One that is None has its reason in `withheld`.

    The intervals are for other places in the same scans. The thresholds depend on the size alone.
    `lesion_before` and `lesion_after` are (row, column) pictures of the mean lesion in the first scan.
    """

    task: Task
    lesions: int
    contrast_kept: Measure | None = None
    dprime_before: Measure | None = None
    dprime_after: Measure | None = None
    dprime_ratio: Measure | None = None
    threshold_before: Measure | None = None
    threshold_after: Measure | None = None
    withheld: dict[str, str] = field(default_factory=dict)
    lesion_before: FloatArray | None = field(default=None, repr=False, compare=False)
    lesion_after: FloatArray | None = field(default=None, repr=False, compare=False)

    def to_json(self) -> dict[str, Any]:
        figures = {name: asdict(each) for name in FIGURES if (each := getattr(self, name))}
        return {"task": asdict(self.task), "lesions": self.lesions, **figures, "withheld": self.withheld}


@dataclass(frozen=True)
class Probe:
    """What one method does to lesions.

    merit: the figure that methods are ranked by. It is 1 for no processing, and None if no task gave one.
    outputs: the method's images of each of the trial's subjects, without lesions.
    structure: what it invented or removed in those. It is None for no processing, or if they hold too little anatomy.
    """

    name: str
    tasks: list[TaskResult]
    merit: Measure | None
    is_random: bool
    notes: list[str]
    trial: Trial = field(repr=False, compare=False)
    outputs: list[Image] = field(repr=False, compare=False)
    structure: Structure | None = None

    @property
    def modality(self) -> Modality:
        return self.trial.subjects[0].modality

    @property
    def unit(self) -> str:
        """The unit of the contrasts and thresholds."""
        return UNITS[self.modality]

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "modality": self.modality.value,
            "unit": self.unit,
            "merit": self.merit and asdict(self.merit),
            "is_random": self.is_random,
            "tasks": [each.to_json() for each in self.tasks],
            "structure": self.structure and self.structure.to_json(),
            "notes": self.notes,
        }

    def __str__(self) -> str:
        shown = [
            name for name in FIGURES if name != "dprime_ratio" and (self.trial.ladders or "thr" not in name)
        ]
        rows = [["lesion", "n", *map(FIGURES.__getitem__, shown)]]
        reasons = []
        for each in self.tasks:
            size = f"{each.task.diameter_mm:g} mm"
            lesion = f"{size}, {each.task.contrast_hu:g} {self.unit}"
            rows.append([lesion, str(each.lesions), *(in_words(getattr(each, name)) for name in shown)])
            reasons += [f"{size}: {each.withheld[name]}" for name in shown if name in each.withheld]
        structure = [str(self.structure)] if self.structure else []
        heading = f"{self.name}: merit {in_words(self.merit)}"
        return "\n".join([heading, *_aligned(rows), *dict.fromkeys(reasons), *structure, *self.notes])


@dataclass(frozen=True)
class Comparison:
    """Several methods on the same lesions, with the best first, and why any others could not be judged."""

    methods: dict[str, Probe]
    failed: dict[str, str] = field(default_factory=dict)

    @property
    def ranking(self) -> list[str]:
        return list(self.methods)

    def __getitem__(self, name: str) -> Probe:
        return self.methods[name]

    def to_json(self) -> dict[str, Any]:
        return {"methods": [each.to_json() for each in self.methods.values()], "failed": self.failed}

    def __str__(self) -> str:
        rows = [[name, in_words(each.merit)] for name, each in self.methods.items()]
        ranking = "\n".join([*_aligned([["method", "merit"], *rows]), *self.failed.values()])
        return "\n\n".join(
            [ranking, *(str(each) for name, each in self.methods.items() if name != NO_PROCESSING)]
        )


def in_words(measure: Measure | None) -> str:
    if measure is None:
        return "–"
    digits = 2 if measure.value < 10 else 1
    return f"{measure.value:z.{digits}f} ({measure.low:z.{digits}f} to {measure.high:z.{digits}f})"


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
