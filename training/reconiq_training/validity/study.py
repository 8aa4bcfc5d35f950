"""Run the study's parts over every subject."""

import itertools
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from reconiq.cores import usable_cores
from reconiq.runtime.bundle import Bundle
from reconiq.scoring.assessor import FamilyAssessor
from reconiq.scoring.scorer import LocalScorer
from reconiq_training.validity.advice import Ladder, run_ladder
from reconiq_training.validity.agreement import Trial, run_trial
from reconiq_training.validity.coverage import Coverage, coverage
from reconiq_training.validity.design import Design, Part
from reconiq_training.validity.scans import Archive


@dataclass(frozen=True)
class Findings:
    """The study's results, with the observer's version. `coverage` is keyed by subject and then by measure."""

    model: str
    trials: list[Trial] = field(default_factory=list)
    coverage: dict[str, dict[str, Coverage]] = field(default_factory=dict)
    ladders: list[Ladder] = field(default_factory=list)


def run_study(archives: list[Archive], design: Design, bundle: Bundle, parts: Collection[Part]) -> Findings:
    """Run the chosen parts on each subject's archive, with the detectability bundle that is under test."""
    assessor = FamilyAssessor("detectability", bundles={"detectability": bundle})
    scorer, observer = LocalScorer([assessor]), assessor.models["detectability"]
    findings = Findings(bundle.manifest.version)
    with ThreadPoolExecutor(usable_cores()) as pool:
        if Part.AGREEMENT in parts:
            findings.trials.extend(
                pool.map(
                    lambda job: run_trial(job[0], job[1], design.repeats, scorer, observer),
                    itertools.product(archives, design.conditions),
                )
            )
        if Part.COVERAGE in parts:
            for archive in archives:
                rescans = itertools.product([archive], range(design.rescans))
                reports = pool.map(lambda job: scorer.score(job[0].rescan(design.rescanned, job[1])), rescans)
                findings.coverage[archive.name] = coverage(list(reports))
        if Part.ADVICE in parts:
            ladders = itertools.product(archives, design.ladders)
            findings.ladders.extend(
                pool.map(lambda job: run_ladder(job[0], job[1], design.ladder_mas, scorer), ladders)
            )
    return findings
