"""How often dose raises a false alert or an exam a false flag, and how surely real faults are caught.

    python benchmarks/dose_watch.py [--runs 20] [--exams 300] [--seed 2]

No images are scored. Each simulated protocol scatters as clinical ones do, with heavy tails, and is judged by the
node's own code. The faults are put into copies of the same histories.
"""

from collections import namedtuple
from datetime import datetime, timedelta

import numpy as np
import typer

from reconiq.fleet.drift import ewma, outliers
from reconiq.fleet.drift.scales import DOSE
from reconiq.fleet.drift.traces import Key, Past, Stretch

Point = namedtuple("Point", "result_id acquired_at value diameter_mm pixel_mm thickness_mm")
PROTOCOLS = ("modulated", "automatic voltage", "fixed current", "two settings", "children")
LASTING = {"tripled": 3.0, "60% more": 1.6}
SINGLE = {"eight times": 8.0, "half": 0.5}
HORIZON = 40  # exams after a lasting change


def history(rng, protocol, count):
    """Each exam's diameter, CTDIvol and d′. One patient in 12 has the arms down, and one in 20 no known size."""
    size_mm = rng.uniform(130, 280, count) if protocol == "children" else 290 * rng.lognormal(0, 0.14, count)
    arms_down = rng.random(count) < 1 / 12
    modulated = np.minimum(10 * np.exp(0.011 * (size_mm - 290) + 0.1 * rng.standard_t(5, count)), 35)
    modulated *= np.where(arms_down, 1.35, 1)
    dose = {
        "automatic voltage": modulated * np.where(size_mm + rng.normal(0, 25, count) < 280, 0.65, 1),
        "fixed current": np.full(count, 12.0),
        "two settings": np.where(rng.random(count) < 0.12, 24.0, 12.0),
    }.get(protocol, modulated)
    dprime = np.sqrt(dose) * np.exp(-0.009 * (size_mm - 290) + 0.1 * rng.standard_t(5, count))
    measured_mm = np.where(rng.random(count) < 0.05, np.nan, size_mm * rng.lognormal(0, 0.02, count))
    return measured_mm, dose, dprime * np.where(arms_down, 0.75, 1)


def stretch_of(measure, sizes_mm, values):
    start = datetime(2026, 1, 1)
    points = [
        Point(index, start + timedelta(hours=index), value, None if np.isnan(size) else size, None, None)
        for index, (size, value) in enumerate(zip(sizes_mm, values, strict=True))
    ]
    return Stretch(Key(measure, ""), points, [], False, Past())


def beyond(stretch):
    """The positions at which the running average is past its limit."""
    found = []
    for epoch in ewma.epochs(range(len(stretch.points))):
        if model := stretch.baseline(epoch.start):
            smoothed, limit = ewma.smooth(stretch.series, model, epoch)
            found += (epoch.start + np.flatnonzero(np.abs(smoothed) >= limit)).tolist()
    return found


def is_far(stretch, position):
    return bool(outliers.far_out([stretch], stretch.points[position], shifted=False))


def measure(protocol, runs, exams, seed):
    rng = np.random.default_rng([seed, *protocol.encode()])
    alerts = flags = 0
    delays, caught = {name: [] for name in LASTING}, {name: [] for name in SINGLE}
    for _ in range(runs):
        sizes_mm, dose, dprime = history(rng, protocol, exams)
        both = [stretch_of(DOSE, sizes_mm, dose), stretch_of("dprime", sizes_mm, dprime)]
        alerts += np.sum(np.diff([-ewma.WINDOW, *beyond(both[0])]) >= ewma.WINDOW)
        flags += sum(any(is_far(each, position) for each in both) for position in range(exams))
        at = int(rng.integers(ewma.MIN_BASELINE, exams - HORIZON))
        for name, factor in LASTING.items():
            changed = dose * np.where(np.arange(exams) >= at, factor, 1)
            found = beyond(stretch_of(DOSE, sizes_mm[: at + HORIZON], changed[: at + HORIZON]))
            delays[name].append(min((each - at + 1 for each in found if each >= at), default=np.inf))
        for name, factor in SINGLE.items():
            for at in (20, 25, 40, 80, exams - 1):
                changed = dose * np.where(np.arange(exams) == at, factor, 1)
                caught[name].append(is_far(stretch_of(DOSE, sizes_mm[: at + 1], changed[: at + 1]), at))
    return {
        "false alerts per 1,000": f"{1000 * alerts / runs / exams:.2f}",
        "false flags per 1,000": f"{1000 * flags / runs / exams:.2f}",
        **{f"exams to alert, {name}": f"{np.median(each):g}" for name, each in delays.items()},
        **{f"flagged, {name}": f"{np.mean(each):.0%}" for name, each in caught.items()},
    }


def main(runs: int = 20, exams: int = 300, seed: int = 2):
    for protocol in PROTOCOLS:
        print(protocol, measure(protocol, runs, exams, seed), flush=True)


if __name__ == "__main__":
    typer.run(main)
