"""The study's counterparts of the paper's two figures."""

import itertools
from pathlib import Path

from matplotlib.figure import Figure

from reconiq_training.observer_study.plan import TASKS
from reconiq_training.observer_study.results import NAMES, OURS, Results, converged, mean, sizes, where

_DRAWN = [
    (OURS, "conditioned", "#0072b2", "o-"),
    ("cnn", "conditioned", "#d55e00", "s-"),
    ("slnn", "conditioned", "#e69f00", "^-"),
    ("pca", "conditioned", "#009e73", "d-"),
    ("cnn", "raw", "#d55e00", "s:"),
    ("cdae-literal", "raw", "#0072b2", "o:"),
]


def _learning_curves(results: Results) -> Figure:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    panels, labels = figure.subplots(1, 3), sizes(results)
    for axes, task in zip(panels, [*TASKS, None], strict=True):
        for name, form, colour, style in _DRAWN:
            rows = where(results["curves"], name=name, form=form, **({"task": task} if task else {}))
            values = [mean(where(rows, labels=count), "auc" if task else "seconds") for count in labels]
            axes.plot(labels, values, style, color=colour, markersize=4, label=f"{NAMES[name]} ({form})")
        if task:
            for form, style in (("conditioned", "--"), ("raw", ":")):
                level = mean(converged(results, task, form))
                axes.axhline(level, color="black", linestyle=style, label=f"Converged Hotelling ({form})")
            axes.set(title=task.upper(), ylabel="Test AUC", ylim=(0.48, 1))
        else:
            axes.set(title="Fitting time", ylabel="Seconds", yscale="log")
        axes.set(xscale="log", xlabel="Labelled patches")
        axes.set_xticks(labels, map(str, labels))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def _cnn_search(results: Results) -> Figure:
    figure = Figure(figsize=(8, 3), layout="constrained")
    panels = dict(zip(TASKS, figure.subplots(1, 2, sharey=True), strict=True))
    for (task, axes), filters in itertools.product(panels.items(), (4, 8, 16)):
        rows = where(results["tuning"], name="cnn", task=task, labels=sizes(results)[-1])
        points = [
            (row["settings"]["depth"], row["cross_entropy"])
            for row in rows
            if row["settings"]["filters"] == filters
        ]
        if points:
            axes.plot(*zip(*points, strict=True), "o-", markersize=4, label=f"{filters} filters")
        axes.set(title=task.upper(), xlabel="Convolutional layers")
    panels["ske"].set(ylabel="Validation cross-entropy")
    panels["ske"].legend(frameon=False)
    return figure


def save_figures(results: Results, folder: Path) -> None:
    _learning_curves(results).savefig(folder / "observer-learning-curves.png", dpi=90)
    _cnn_search(results).savefig(folder / "observer-cnn-search.png", dpi=90)
