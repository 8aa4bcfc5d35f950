"""How soon an MR chart flags a 30% fall in SNR or a zipper in real patients, and how often it raises a false alarm.

    python -m benchmarks.mr_drift SPINES [--runs 200] [--cache scores.npz]

SPINES holds a folder of PNG slices for each patient. Each is scored as it is, and again with a zipper. Histories of
exams are then drawn from those scores, with replacement, and charted as the node charts them.
"""

from pathlib import Path

import cv2
import numpy as np
import typer

import reconiq
from benchmarks import mr_faults
from benchmarks.drift import HORIZON, alarms_per_1000, first_alarm, median_delay
from reconiq.catalogue import SEARCHES, methods_for
from reconiq.fleet.drift import artefacts, ewma
from reconiq.fleet.drift.scales import ARTEFACTS, FOLLOWED

MEASURES = [entry.name for entry, _ in methods_for("MR", None) if entry.name in FOLLOWED]
KINDS = list(dict.fromkeys(search.kind.value for search in SEARCHES if search.modality == "MR"))
SPACING_MM = (4.0, 0.6875, 0.6875)
FALLEN_SNR = 0.7
ZIPPER_LEVEL = 0.5  # the SD of its noise, as a share of the tissue's signal


def score_patients(folders):
    """(arm, patient, column) scores, for the clean and the zippered arm. The columns are `MEASURES` and `KINDS`."""
    scores = np.full((2, len(folders), len(MEASURES) + len(KINDS)), np.nan)
    for patient, folder in enumerate(folders):
        files = sorted(folder.glob("*.png"))
        clean = np.array([cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) for file in files], np.float32)
        zippered = mr_faults.zipper(clean, ZIPPER_LEVEL, np.random.default_rng(patient))
        for arm, images in enumerate((clean, zippered)):
            [report] = reconiq.score(images, spacing=SPACING_MM, modality="MR")
            values = [report.measures[name].value if name in report.measures else np.nan for name in MEASURES]
            seen = {artefact.kind for artefact in report.artefacts}
            scores[arm, patient] = values + [kind in seen for kind in KINDS]
    return scores


def first_mr_alarm(exams):
    """The position at which a chart of these (exam, column) scores first alerts, or infinity."""
    sizes, sound = np.full(len(exams), np.nan), np.ones(len(exams), bool)
    first = first_alarm(np.c_[exams[:, : len(MEASURES)], sizes], MEASURES)
    for kind, seen in zip(KINDS, exams[:, len(MEASURES) :].T, strict=True):
        series = ewma.Series(ARTEFACTS[kind], seen, sizes, sound)
        judged = (at for at in np.flatnonzero(seen) if ewma.MIN_BASELINE <= at < first)
        first = next((at for at in judged if artefacts.recurrence(series, at).severity >= 1), first)
    return first


def study(clean, zippered, runs):
    rng = np.random.default_rng(0)
    fallen = clean.copy()
    fallen[:, MEASURES.index("snr")] *= FALLEN_SNR

    def run(after, change_at, length):
        histories = (np.r_[rng.choice(clean, change_at), rng.choice(after, length)] for _ in range(runs))
        return np.array([first_mr_alarm(exams) for exams in histories])

    figures = {"Scatter of SNR between patients, %": 100 * np.nanstd(np.log(clean[:, MEASURES.index("snr")]))}
    for fault, after in (("a 30% fall in SNR", fallen), ("a zipper", zippered)):
        for change_at in (300, 100, 30):
            first = run(after, change_at, HORIZON // 3)
            figures[f"Median delay in exams, for {fault} after {change_at} exams"] = median_delay(
                first, change_at
            )
    first = run(clean, 0, 1000)
    figures["False alarms per 1,000 exams, over a chart's first 1,000"] = alarms_per_1000(
        first, ewma.MIN_BASELINE, 1000
    )
    # The limits were chosen on these patients, whose SNR has few low values. A normal scatter has more.
    logs, others = np.log(clean[:, MEASURES.index("snr")]), rng.choice(clean, 20_000)
    others[:, MEASURES.index("snr")] = rng.lognormal(np.nanmean(logs), np.nanstd(logs), len(others))
    figures["The same, if log SNR is normal with the same scatter"] = alarms_per_1000(
        run(others, 0, 1000), ewma.MIN_BASELINE, 1000
    )
    return figures


def main(spines: Path, runs: int = 200, cache: Path | None = None):
    """Score each patient in SPINES, or reuse the scores in CACHE, and draw RUNS histories for each line."""
    if cache and cache.exists():
        scores = np.load(cache)["scores"]
    else:
        scores = score_patients(sorted(folder for folder in spines.iterdir() if folder.is_dir()))
        if cache:
            np.savez(cache, scores=scores)
    for line, figure in study(*scores, runs).items():
        print(f"| {line} | {figure:.3g} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
