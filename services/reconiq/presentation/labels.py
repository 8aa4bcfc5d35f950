"""How measures, their values and artefacts are written for people. The words come from the catalogue."""

from reconiq.acquisition.coils import coil_title
from reconiq.catalogue import Better, definition, in_order
from reconiq.report import (
    NO_REFERENCE,
    Artefact,
    ArtefactKind,
    Evidence,
    Measure,
    ModuleKind,
    Outcome,
    Report,
    Task,
    Verdict,
)
from reconiq.volume import Acquisition, Plane, SliceLabel

_SLICES_NAMED = 8  # an artefact in more slices than this is given as a count and a range
_MODULE_WORDS: dict[str, str] = {ModuleKind.POINT: "wire or bead"}
# The caption of an artefact's picture says what is marked, and what usually causes it.
ARTEFACT_NOTES: dict[str, str] = {
    ArtefactKind.GHOST: "The marks show a faint copy of the object. Suspect unstable gradients, or pulsation.",
    ArtefactKind.ZIPPER: "A line of noise runs between the marks. Suspect an RF leak, or equipment in the room.",
    ArtefactKind.SPIKE: "Stripes run parallel to the marks. Suspect a spark from a loose cable or contact.",
    ArtefactKind.MOTION: "Edges are smeared or repeated along the arrow. The patient probably moved.",
    ArtefactKind.SHADING: "Signal is missing inside the outline. Suspect a failed or unplugged coil element.",
    ArtefactKind.RING: "A ring runs between the dashes. Suspect a detector channel, or dirt on the gantry window.",
}


def title(name: str, task: Task | None) -> str:
    """A measure's label, with the lesion if it is about one: `d′, 5 mm at 20 HU`."""
    entry = definition(name)
    if entry.uses_task and task:
        return f"{entry.label}, {f'{task.diameter_mm:g} mm' if entry.finds_contrast else task.in_words}"
    return entry.label


def curve_measure(report: Report) -> str:
    """The name of the threshold that a report's contrast-detail curve is of."""
    return next(name for name in report.measures if definition(name).finds_contrast)


def format_contrast_detail(report: Report) -> list[str]:
    """A line for each point of the contrast-detail curve, such as `3 mm needs 24.1 HU (21.0 to 27.7)`."""
    if not report.contrast_detail:
        return []
    name = curve_measure(report)
    return [
        f"{size:g} mm needs {format_number(name, each.value)} {definition(name).unit.symbol} "
        f"({format_interval(name, each)})"
        for size, each in report.contrast_detail.items()
    ]


def heading(name: str) -> str:
    """A measure's label with its unit, for the top of a column: `Noise, HU`."""
    entry = definition(name)
    return f"{entry.label}, {entry.unit.symbol}" if entry.unit.symbol else entry.label


def explanation(name: str) -> str:
    """What a measure means, and which way is better."""
    entry = definition(name)
    return entry.meaning if entry.better is Better.NEITHER else f"{entry.meaning}; {entry.better} is better"


def format_number(name: str, value: float) -> str:
    return f"{value:z.{definition(name).digits}f}"


def format_interval(name: str, measure: Measure) -> str:
    return f"{format_number(name, measure.low)} to {format_number(name, measure.high)}"


def format_measure(name: str, measure: Measure) -> str:
    """A value with its unit and 95% interval, such as `12.3 HU (12.1 to 12.5)`."""
    value = f"{format_number(name, measure.value)} {definition(name).unit.symbol}".rstrip()
    return f"{value} ({format_interval(name, measure)})"


def format_verdict(name: str, verdict: Verdict) -> str:
    """A verdict with its limits, such as `fail, limit at least 82 % (ACR large phantom at 3 T)`."""
    sides = {"at least": verdict.least, "at most": verdict.most}
    limits = " and ".join(f"{side} {limit:g}" for side, limit in sides.items() if limit is not None)
    against = f", limit {limits} {definition(name).unit.symbol}".rstrip() if limits else ""
    return f"{verdict.outcome}{against} ({verdict.basis})"


def format_verdicts(verdicts: dict[str, Verdict]) -> list[tuple[str, Verdict]]:
    """Each verdict with a line for it that starts with its measure's label.

    Measures that are not assessed come last, and those with the same reason share a line.
    """
    lines, unassessed = [], dict[Verdict, list[str]]()
    for name, each in in_order(verdicts).items():
        if each.outcome is Outcome.NOT_ASSESSED:
            unassessed.setdefault(each, []).append(definition(name).label)
        else:
            lines.append((f"{definition(name).label}: {format_verdict(name, each)}", each))
    return lines + [
        (f"{'; '.join(labels)}: {format_verdict('', each)}", each) for each, labels in unassessed.items()
    ]


def format_modules(report: Report) -> str:
    """A phantom's modules in words, such as `inserts in images 1, 2; uniform in images 8, 9`."""
    return "; ".join(
        f"{_MODULE_WORDS.get(each.kind, each.kind)} in {format_slices([*map(report.evidence.label, each.slices)])}"
        for each in report.modules
    )


def label_of(name: str) -> str:
    """The label of a key in `unmeasured` or `borrowed`. Each is a measure, but for the twin that the node found."""
    return "Conventional twin" if name == "reference" else definition(name).label


def worth_saying(unmeasured: dict[str, str]) -> dict[str, str]:
    """Leave out the measures that only need a reference. Nearly every series has none, and that is no fault."""
    return {name: reason for name, reason in unmeasured.items() if reason != NO_REFERENCE}


def traits(made: Acquisition, plane: Plane, thickness_mm: float | None, stack: str = "") -> list[str]:
    """How a stack was made, in the few words that tell it from others of its exam. `stack` is its label."""
    words = [
        *stack.split(", "),
        plane not in (Plane.AXIAL, Plane.UNKNOWN) and plane.value,
        made.kernel,
        made.strength,
        made.spectral,
        thickness_mm and f"{round(thickness_mm, 2):g} mm",
        made.kvp and f"{made.kvp:g} kV",
        made.ctdivol_mgy and f"CTDIvol {made.ctdivol_mgy:.3g} mGy",
        made.echo_time_ms and f"TE {made.echo_time_ms:g} ms",
        made.coil and coil_title(made.coil),
    ]
    return list(dict.fromkeys(word for word in words if word))


def by_reason(unmeasured: dict[str, str]) -> dict[str, list[str]]:
    """Map each reason in `unmeasured`, or each source in `borrowed`, to the labels of its measures."""
    reasons: dict[str, list[str]] = {}
    for name, reason in worth_saying(unmeasured).items():
        reasons.setdefault(reason, []).append(label_of(name))
    return reasons


def format_slices(labels: list[SliceLabel]) -> str:
    """Several slices by the numbers that a PACS shows, such as `images 4, 5`, or as a count and a range."""
    noun, numbers = numbering(labels)
    numbers = sorted(numbers)
    if len(numbers) > _SLICES_NAMED:
        return f"{len(numbers)} {noun}s, from {numbers[0]} to {numbers[-1]}"
    return f"{noun}{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def numbering(labels: list[SliceLabel]) -> tuple[str, list[int]]:
    """What these slices are counted as, and the number of each.

    They are frames of one instance, or images with Instance Numbers, or else slices counted from 1.
    """
    frames = [label.frame for label in labels if label.frame is not None]
    images = [label.instance_number for label in labels if label.instance_number is not None]
    for noun, numbers in (("frame", frames), ("image", images)):
        if len(set(numbers)) == len(labels) and (noun == "image" or len(set(images)) < 2):
            return noun, numbers
    return "slice", [label.slice + 1 for label in labels]


def format_artefact(artefact: Artefact, evidence: Evidence) -> str:
    """An artefact in words, such as `zipper in images 4, 5`."""
    labels = [evidence.label(index) for index in artefact.slices]
    radii = ", ".join(f"{radius_mm:.0f}" for radius_mm in sorted(artefact.radii_mm))
    name = f"{artefact.kind} at a radius of {radii} mm" if radii else artefact.kind
    return f"{name} in {format_slices(labels)}" if labels else name


def format_worst(evidence: Evidence) -> list[str]:
    """The worst slices, with one line for each reason: `image 9 at -110 mm, image 10 at -112.5 mm: blank`."""
    names: dict[str | None, list[str]] = {}
    for index in evidence.worst_slices:
        names.setdefault(evidence.worst_reasons.get(index), []).append(evidence.label(index).name)
    return [": ".join(filter(None, [", ".join(slices), reason])) for reason, slices in names.items()]


def printable(text: str) -> str:
    """Replace what a terminal cannot safely show. File names may hold escape codes, and bytes that are not text."""
    return "".join(
        character if character.isprintable() else "\N{REPLACEMENT CHARACTER}" for character in text
    )
