"""Single-scan scores plotted against the truth."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from reconiq_training.simulation.protocol import Algorithm
from reconiq_training.validity.agreement import Trial, paired

_LOGARITHMIC = ("dprime", "threshold_hu", "lung_threshold_hu")


def plot_agreement(trials: list[Trial], path: Path) -> None:
    """Plot d′, the thresholds and an AUC, with a marker for each algorithm, and the identity line."""
    figure = Figure(figsize=(13, 3.5), layout="constrained")
    panels = dict(zip((*_LOGARITHMIC, "auc_ske"), figure.subplots(1, 4), strict=True))
    for name, axes in panels.items():
        for algorithm, marker in zip(Algorithm, "os^D", strict=True):
            own = [trial for trial in trials if trial.protocol.algorithm is algorithm]
            axes.scatter(*paired(own, name), s=16, marker=marker, alpha=0.75, linewidths=0, label=algorithm)
        values = paired(trials, name)
        if values.size:
            ends = [values.min(), values.max()]
            axes.plot(ends, ends, color="grey", linewidth=0.8, zorder=0)
        axes.set(title=name, xlabel="repeated scans", ylabel="single scan")
        if name in _LOGARITHMIC and values.size:
            axes.set(xscale="log", yscale="log")
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                axis.set_major_formatter(FormatStrFormatter("%g"))
                axis.set_minor_formatter(NullFormatter())
    panels["dprime"].legend(frameon=False)
    figure.savefig(path, dpi=110)
