"""The study behind `reconiq study denoising`: the product's d′ and `contrast_kept` against the truth."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reconiq.errors import Unmeasurable
from reconiq.measures.ct import findings
from reconiq.measures.ct.routes import uncorrected_dprime
from reconiq.measures.ct.scan import CtScan
from reconiq.report import Measure
from reconiq_training.denoising.bank import HELD_OUT, LINEAR, TUNED_ON, Filter
from reconiq_training.denoising.corpus import Subject, Trial, trials

RIGHT_RATIO = (0.6, 1.25)  # A d′ counts as right within these multiples of the truth,
RIGHT_KEPT = 0.15  # and `contrast_kept` within this distance of it.
_SLICES = 7
_GROUPS = {"linear": LINEAR, "tuned on": TUNED_ON, "held out": HELD_OUT}


@dataclass(frozen=True)
class Case:
    """One denoised scan. Each d′ is a multiple of the truth, and a value that was withheld is None.

    uncorrected: d′ from the NPS and the MTF, before any allowance by the network.
    kept_error: `contrast_kept` less the truth.
    false_twin: whether a second exposure passed for the scan's twin.
    """

    family: str
    uncorrected: float | None
    alone: Measure | None
    paired: Measure | None
    kept_error: float | None
    false_twin: bool


def run_study(
    subjects: Sequence[Subject], bank: Mapping[str, Filter], members: int, work: Path
) -> list[Case]:
    """Try `members` random members of every family on each subject, with fresh noise so that the truth is exact."""
    families = [[*LINEAR[1:], *TUNED_ON, *HELD_OUT]] * (members * len(subjects))
    found = trials(subjects, families, bank, work, slices=_SLICES, own_noise_share=0)
    return list(itertools.chain.from_iterable(map(_cases, found)))


def _cases(trial: Trial) -> Iterator[Case]:
    twin, rescan = trial.volume(trial.outcomes[0].stored), trial.volume(trial.rescan)
    for denoiser, stored, truth in trial.outcomes:
        alone, paired, unpaired = (
            CtScan(trial.volume(stored), reference=each) for each in (None, twin, rescan)
        )
        kept = _kept(paired)
        try:
            uncorrected = uncorrected_dprime(alone).value / truth.dprime
        except Unmeasurable:
            uncorrected = None
        yield Case(
            denoiser.family,
            uncorrected,
            _dprime(alone, truth.dprime),
            _dprime(paired, truth.dprime),
            None if kept is None else kept - truth.contrast_kept,
            _kept(unpaired) is not None,
        )


def _dprime(scan: CtScan, truth: float) -> Measure | None:
    try:
        found = findings.dprime(scan).measure
    except Unmeasurable:
        return None
    return Measure(found.value / truth, found.low / truth, found.high / truth)


def _kept(scan: CtScan) -> float | None:
    try:
        return findings.contrast_kept(scan).measure.value
    except Unmeasurable:
        return None


def markdown(cases: Sequence[Case]) -> str:
    """Two tables, for d′ from one scan and with the twin, by group of families and for each held-out one."""
    rows = {
        name: chosen
        for name, families in (_GROUPS | {each: (each,) for each in HELD_OUT}).items()
        if (chosen := [case for case in cases if case.family in families])
    }
    alone = [
        "| Denoisers | Cases | Wrong without the network | Given | Wrong | Range | Intervals that hold the truth |"
    ]
    paired = [
        "| Denoisers | Given | Wrong | Range | Intervals that hold the truth "
        "| `contrast_kept` given | Wrong | Largest error | False twins |"
    ]
    for table in (alone, paired):
        table.append("|---" * (table[0].count("|") - 1) + "|")
    for name, chosen in rows.items():
        before = _wrong([case.uncorrected for case in chosen if case.uncorrected])
        alone.append(f"| {name} | {len(chosen)} | {before} | {_summary([case.alone for case in chosen])} |")
        errors = np.abs([case.kept_error for case in chosen if case.kept_error is not None])
        paired.append(
            f"| {name} | {_summary([case.paired for case in chosen])} | {len(errors)} | "
            f"{np.sum(errors > RIGHT_KEPT)} | {errors.max(initial=0):.2f} | {sum(case.false_twin for case in chosen)} |"
        )
    return "\n".join(["From one scan:", "", *alone, "", "With the twin:", "", *paired])


def _wrong(ratios: Sequence[float]) -> int:
    return sum(not RIGHT_RATIO[0] <= ratio <= RIGHT_RATIO[1] for ratio in ratios)


def _summary(ratios: Sequence[Measure | None]) -> str:
    given = [each for each in ratios if each]
    values = [each.value for each in given]
    span = f"{min(values):.2f} to {max(values):.2f}" if values else ""
    return f"{len(given)} | {_wrong(values)} | {span} | {sum(each.low <= 1 <= each.high for each in given)}"
