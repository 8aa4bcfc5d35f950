"""How soon the control charts flag a 15% fall in dose, and how often they raise a false alarm.

    python benchmarks/drift.py [--patients 60] [--runs 100] [--cache scores.npz]

Synthetic chests of varied build and size are each reconstructed three ways and scored by the product.
Histories of exams are then drawn from those scores, with replacement, and charted as the node charts them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import typer

from reconiq.catalogue import methods_for
from reconiq.fleet.drift import ewma, withholding
from reconiq.fleet.drift.scales import FOLLOWED
from reconiq.scoring.api import default_scorer
from reconiq.synthetic.chest import chest_volume

RECONSTRUCTIONS = {
    "thin lung": ("sharp", 1.0),
    "thin soft tissue": ("standard", 1.25),
    "thick soft tissue": ("soft", 5.0),
}
MEASURES = [entry.name for entry, _ in methods_for("CT", None) if entry.name in FOLLOWED]
COLUMNS = (*MEASURES, "diameter_mm")
FALLEN_DOSE = 0.85
USUAL_WIDTH_MM, LARGER_WIDTH_MM, WIDTH_SD_MM = 330.0, 380.0, 30.0
MODULATION = 0.7  # the share of the growth of noise variance with size that the tube current cancels
TUBE_LIMIT_WIDTH_MM = 390.0  # past this, modulation has no more current to give
EXTRA_SCATTER = 0.1
WITHHELD_SHARE = 0.1
HORIZON = 300  # exams after a change


@dataclass(frozen=True)
class Scores:
    """Scores as (patient, reconstruction, column) arrays. `fallen` rescans the usual patients at the lower dose."""

    usual: np.ndarray
    fallen: np.ndarray
    larger: np.ndarray


def score_patients(count, *, modulated, width_mm, dose, slices=2, pixels=512, recipes=RECONSTRUCTIONS):
    scorer = default_scorer()
    scores = np.full((count, len(recipes), len(COLUMNS)), np.nan)
    for patient in range(count):
        seed = int(width_mm) * 10_000 + patient
        width = float(np.clip(np.random.default_rng(seed).normal(width_mm, WIDTH_SD_MM), 250, 450))
        starved = math.exp(-0.01 * max(0, width - TUBE_LIMIT_WIDTH_MM)) if modulated else 1
        for index, (kernel, thickness_mm) in enumerate(recipes.values()):
            volume = chest_volume(
                slices=slices,
                pixels=pixels,
                width_mm=width,
                kernel=kernel,
                thickness_mm=thickness_mm,
                dose=dose * starved,
                modulation=MODULATION * modulated,
                seed=seed,
                noise_seed=round(100 * dose),
            )
            measures = scorer.score(volume).measures
            scores[patient, index] = [
                measures[name].value if name in measures else np.nan for name in COLUMNS
            ]
    return scores


def score_fleet(patients, *, modulated, **options):
    arms = [(USUAL_WIDTH_MM, 1.0), (USUAL_WIDTH_MM, FALLEN_DOSE), (LARGER_WIDTH_MM, 1.0)]
    return Scores(
        *(score_patients(patients, modulated=modulated, width_mm=w, dose=d, **options) for w, d in arms)
    )


def first_alarm(exams, measures=MEASURES):
    """The position at which a chart of these (exam, column) scores first alerts, or infinity."""
    first = math.inf
    for index, scale in enumerate(map(FOLLOWED.get, measures)):
        series = ewma.Series(scale, scale.forward(exams[:, index]), exams[:, -1], np.ones(len(exams), bool))
        for epoch in ewma.epochs(range(len(exams))):
            if epoch.start < first and (model := series.baseline(epoch.start)):
                smoothed, limit = ewma.smooth(series, model, epoch)
                first = min([first, *(epoch.start + np.flatnonzero(np.abs(smoothed) >= limit))])
        for position in np.flatnonzero(np.isnan(series.values)):
            if ewma.MIN_BASELINE <= position < first and withholding.severity(series, position) >= 1:
                first = position
    return first


def alarms(rng, before, after, *, change_at, length, runs, scatter=0.0):
    """The position of each chart's first alarm, as (run, reconstruction). `scatter` is added between patients."""
    found = []
    for _ in range(runs):
        exams = np.concatenate([rng.choice(before, change_at), rng.choice(after, length - change_at)])
        gain = rng.lognormal(0, scatter, (length, 1))
        for name in ("noise_hu", "threshold_hu", "lung_threshold_hu"):
            exams[:, :, COLUMNS.index(name)] *= gain
        exams[:, :, COLUMNS.index("dprime")] /= gain
        found.append([first_alarm(exams[:, chart]) for chart in range(exams.shape[1])])
    return np.array(found)


def median_delay(first, change_at):
    """Exams from the change to the alarm, that one included, in the runs that had no alarm before it."""
    return float(np.median(first[first >= change_at] - change_at + 1))


def alarms_per_1000(first, start, length):
    """Alarms per 1,000 exams, counting each run's exams from position `start` up to its first alarm."""
    first = first[first >= start]
    return 1000 * np.isfinite(first).sum() / (np.minimum(first + 1, length) - start).sum()


def withheld_at_random(rng, scores, share):
    """The same scores for 2,000 patients, of whom this share have no d′."""
    scores = rng.choice(scores, 2000)
    scores[rng.random(len(scores)) < share, :, COLUMNS.index("dprime")] = np.nan
    return scores


def study(scores, runs):
    """Each line's figure for the worst of the three charts, and for the three together."""
    rng = np.random.default_rng(0)

    def both(first: np.ndarray, figure: Callable[[np.ndarray], float]):
        return max(map(figure, first.T)), figure(first.min(axis=1))

    def run(after, change_at, length, scatter=0.0):
        return alarms(
            rng, scores.usual, after, change_at=change_at, length=length, runs=runs, scatter=scatter
        )

    def delay(change_at):
        first = run(scores.fallen, change_at, change_at + HORIZON)
        return both(first, lambda chart: median_delay(chart, change_at))

    def rate(after, start, length, scatter=0.0):
        return both(run(after, start, length, scatter), lambda chart: alarms_per_1000(chart, start, length))

    scattered = run(scores.fallen, 100, 100 + HORIZON, EXTRA_SCATTER)
    steady = (scores.usual, ewma.MIN_BASELINE)

    def with_withheld():
        patchy = withheld_at_random(rng, scores.usual, WITHHELD_SHARE)
        first = alarms(rng, patchy, patchy, change_at=ewma.MIN_BASELINE, length=1000, runs=runs)
        return both(first, lambda chart: alarms_per_1000(chart, ewma.MIN_BASELINE, 1000))

    return {
        "Median delay in exams, for a fall after 100 exams": delay(100),
        "The same, after only 30 exams": delay(30),
        "The same, after 100 exams, with 10% extra scatter": both(scattered, lambda c: median_delay(c, 100)),
        "With that scatter, % not flagged in 300 exams": both(scattered, lambda c: 100 * np.isinf(c).mean()),
        "False alarms per 1,000 exams, over a chart's first 1,000": rate(*steady, 1000),
        "The same, with 10% extra scatter": rate(*steady, 1000, EXTRA_SCATTER),
        "The same, in 300 exams of larger patients": rate(scores.larger, 100, 100 + HORIZON),
        "The same, over 1,000 exams, with d′ withheld from 10% at random": with_withheld(),
    }


def main(patients: int = 60, runs: int = 100, cache: Path | None = None):
    """Score PATIENTS in each arm, or reuse the scores in CACHE, and draw RUNS histories for each line."""
    kept = dict(np.load(cache)) if cache and cache.exists() else {}
    for name, modulated in (("Fixed tube current", False), ("Modulated tube current", True)):
        if name not in kept:
            kept[name] = np.array(list(vars(score_fleet(patients, modulated=modulated)).values()))
            if cache:
                np.savez(cache, **kept)
        print(f"\n| {name} | Worst chart | Any of the three |\n|---|---|---|")
        for line, figures in study(Scores(*kept[name]), runs).items():
            print(f"| {line} | {' | '.join(f'{figure:.3g}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
