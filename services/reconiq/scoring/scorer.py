"""The interface that every caller scores through, and its in-process form."""

from collections.abc import Sequence
from typing import Protocol

from reconiq.cores import series_at_work
from reconiq.measures.survey import Survey, take_survey
from reconiq.report import Report, Task
from reconiq.volume import Volume


class Scorer(Protocol):
    """Scores in this process or over gRPC. Raises only `ReconiqError`s for bad input or an outage."""

    def score(
        self, volume: Volume, *, task: Task | None = None, reference: Volume | None = None
    ) -> Report: ...


class Assessor(Protocol):
    """One family of measures. It fills in only its findings, and is safe to call from many threads."""

    def assess(self, survey: Survey, task: Task, reference: Volume | None) -> Report: ...


class LocalScorer:
    def __init__(self, assessors: Sequence[Assessor]) -> None:
        self._assessors = assessors

    @series_at_work()
    def findings(
        self, volume: Volume, *, task: Task | None = None, reference: Volume | None = None
    ) -> Report:
        """What these assessors find, before the status is concluded; another service may add to it."""
        survey = take_survey(volume)
        report = Report(
            series_uid=volume.series_uid,
            modality=volume.modality,
            slices=len(survey.indices),
            warnings=[*volume.warnings, *survey.warnings],
            anatomy=survey.anatomy,
        )
        for assessor in self._assessors:
            report = report.merged(assessor.assess(survey, task or Task(), reference))
        return report

    def score(self, volume: Volume, *, task: Task | None = None, reference: Volume | None = None) -> Report:
        return self.findings(volume, task=task, reference=reference).concluded()
