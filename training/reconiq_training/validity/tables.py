"""The study's findings as Markdown."""

from collections.abc import Iterable, Iterator

import numpy as np

from reconiq_training.simulation.protocol import Algorithm
from reconiq_training.validity.advice import Ladder
from reconiq_training.validity.agreement import Trial, errors, rank_correlation
from reconiq_training.validity.study import Findings

_NONLINEAR = (Algorithm.HUBER, Algorithm.TV)
_THRESHOLDS = ("threshold_hu", "lung_threshold_hu")
_FURTHEST = 8  # how many of the trials with the largest error in d′ are listed


def markdown(findings: Findings) -> str:
    sections = [f"Detectability model {findings.model}."]
    if findings.trials:
        sections += _agreement(findings.trials)
    if findings.coverage:
        rows = (
            [subject, f"`{name}`", each.measured, f"{each.long_run:.4g}", f"{each.covered:.1%}"]
            + [f"{width:.2g}" for width in (each.half_width, each.scatter)]
            for subject, measures in findings.coverage.items()
            for name, each in measures.items()
        )
        heading = "Subject|Measure|Rescans|Long-run value|Covered|Half-width|1.96 SD"
        sections.append(_table("Intervals", heading, rows))
    if findings.ladders:
        sections += _advice(findings.ladders)
    return "\n\n".join(sections) + "\n"


def _agreement(trials: list[Trial]) -> Iterator[str]:
    subjects = {
        name: [t for t in trials if t.subject == name] for name in dict.fromkeys(t.subject for t in trials)
    }
    groups = subjects | ({"all": trials} if len(subjects) > 1 else {})

    def of(group: list[Trial], *algorithms: Algorithm) -> list[Trial]:
        return [trial for trial in group if trial.protocol.algorithm in algorithms]

    yield _table(
        "Agreement",
        "Subject|Conditions with a d′|Spearman `dprime`|`auc_ske`|`auc_sks`|"
        "Median d′ error, FBP|quadratic|Huber and TV",
        (
            [subject, f"{len(errors(group, 'dprime'))} of {len(group)}"]
            + [_number(rank_correlation(group, name), ".3f") for name in ("dprime", "auc_ske", "auc_sks")]
            + [
                _median(np.abs(errors(of(group, *family), "dprime")), ".1%")
                for family in ([Algorithm.FBP], [Algorithm.QUADRATIC], _NONLINEAR)
            ]
            for subject, group in groups.items()
        ),
    )
    yield _table(
        "Thresholds",
        "Subject|" + "|".join(f"`{name}`: conditions|Spearman|Median error" for name in _THRESHOLDS),
        (
            [subject, *(cell for name in _THRESHOLDS for cell in _summary(group, name))]
            for subject, group in groups.items()
        ),
    )
    shown = dict.fromkeys(("dprime", "noise_hu", *_THRESHOLDS), "+.0%") | {
        "auc_ske": "+.3f",
        "auc_sks": "+.3f",
    }
    yield _table(
        "Single scan less truth: median (least to greatest)",
        "Algorithm|" + "|".join(f"`{name}`" for name in shown),
        (
            [algorithm, *(_spread(errors(of(trials, algorithm), name), form) for name, form in shown.items())]
            for algorithm in Algorithm
            if of(trials, algorithm)
        ),
    )
    measured = [trial for trial in trials if "dprime" in trial.single]
    furthest = sorted(measured, key=lambda trial: -abs(errors([trial], "dprime")[0]))[:_FURTHEST]
    yield _table(
        "Furthest from the true d′",
        "Subject|Condition|Truth|Single scan",
        [
            [t.subject, t.protocol, f"{t.truth['dprime']:.2f}", f"{t.single['dprime'].value:.2f}"]
            for t in furthest
        ]
        + [
            [t.subject, t.protocol, f"{t.truth['dprime']:.2f}", t.unmeasured["dprime"]]
            for t in trials
            if "dprime" in t.unmeasured
        ],
    )
    ratios = [
        t.truth["noise_in_fat_hu"] / t.truth["noise_hu"] for t in trials if "noise_in_fat_hu" in t.truth
    ]
    if ratios:
        yield f"True noise in fat over that in lean tissue: {_spread(ratios, '.2f')}."


def _summary(trials: list[Trial], name: str) -> list[str]:
    """How many trials have the measure, its rank correlation with the truth, and its median error."""
    found = np.abs(errors(trials, name))
    return [
        f"{len(found)} of {len(trials)}",
        _number(rank_correlation(trials, name), ".3f"),
        _median(found, ".1%"),
    ]


def _advice(ladders: list[Ladder]) -> Iterator[str]:
    rows = []
    for algorithm in dict.fromkeys(ladder.protocol.algorithm for ladder in ladders):
        own = [ladder for ladder in ladders if ladder.protocol.algorithm is algorithm]
        pairs = [pair for ladder in own for pair in ladder.pairs]
        given = [(pair.true_change, pair.advice.change) for pair in pairs if pair.advice.change]
        rows.append(
            [
                algorithm,
                _spread([exponent for ladder in own for exponent in ladder.exponents], ".2f"),
                f"{len(given)} of {len(pairs)}",
                sum(change.low <= true <= change.high for true, change in given),
                _median([abs((1 + change.value) / (1 + true) - 1) for true, change in given], ".0%"),
            ]
        )
    heading = "Algorithm|Dose exponent of d′|Pairs given a figure|Intervals that hold|Median error in dose"
    yield _table("Dose advice", heading, rows)

    rows = []
    for name in dict.fromkeys(name for ladder in ladders for name in ladder.filtered):
        changes = [advice.change for ladder in ladders for advice in ladder.filtered.get(name, ())]
        given_changes = [change for change in changes if change]
        rows.append([name, len(changes), len(given_changes), sum(c.high < 0 for c in given_changes)])
    yield _table("Filtered copies", "Filter|Comparisons|Given a figure|Given a saving", rows)


def _table(title: str, heading: str, rows: Iterable[Iterable[object]]) -> str:
    columns = heading.split("|")
    lines = ("| " + " | ".join(map(str, row)) + " |" for row in [columns, ["---"] * len(columns), *rows])
    return f"### {title}\n\n" + "\n".join(lines)


def _number(value: float | None, form: str) -> str:
    return "–" if value is None else format(value, form)


def _median(values: np.ndarray | list[float], form: str) -> str:
    return _number(float(np.median(values)) if len(values) else None, form)


def _spread(values: np.ndarray | list[float], form: str) -> str:
    return f"{_median(values, form)} ({min(values):{form}} to {max(values):{form}})" if len(values) else "–"
