"""Would a radiologist prefer it: `perceptual` and `perceptual_reference`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reconiq.cores import map_slices
from reconiq.errors import DamagedSlice, InvalidInput, Unmeasurable
from reconiq.measures.survey import Survey, take_survey
from reconiq.perception.model import PerceptualModel, probability
from reconiq.perception.reference import check_content, check_reference
from reconiq.perception.sampling import cross_sections, sampled_slices, upright_presentation
from reconiq.perception.series import SliceScore, series_measure, worst_slices
from reconiq.perception.validated import validation_warnings
from reconiq.perception.view import Presentation, view_of
from reconiq.report import Curve, Evidence, Report, Task
from reconiq.runtime.bundle import Bundle
from reconiq.volume import FloatArray, Image, Modality, Units, Volume

WITHOUT_REFERENCE, WITH_REFERENCE = "perceptual", "perceptual_reference"


class PerceptualAssessor:
    def __init__(self, ct: Bundle, mr: Bundle, device: str = "cpu") -> None:
        self._models = {
            Modality.CT: PerceptualModel(ct, Modality.CT, device),
            Modality.MR: PerceptualModel(mr, Modality.MR, device),
        }

    def assess(self, survey: Survey, task: Task, reference: Volume | None) -> Report:
        model = self._models[survey.volume.modality]
        report = Report(models={model.name: model.version})
        if reference is None:
            report.unmeasured[WITH_REFERENCE] = "no reference was given"
        else:
            report = report.merged(self._findings(survey, reference))
        alone = self._findings(survey, None)
        if report.evidence.worst_slices:  # a reference tells better
            alone.evidence.worst_slices.clear()
        report = report.merged(alone)
        if report.measures:
            report.warnings.extend(validation_warnings(survey.volume, survey.anatomy))
        return report

    def preference(self, first: Volume, second: Volume, reference: Volume | None = None) -> float:
        """The chance that `first` is preferred to `second`."""
        if first.modality is not second.modality:
            raise InvalidInput(f"{first.modality} cannot be ranked against {second.modality}")
        scores = []
        for volume in (first, second):
            if reference is not None:
                check_reference(volume, reference)
            (measure,) = self._measured(take_survey(volume), reference).measures.values()
            scores.append(measure.value)
        return probability(*scores)

    def score_displayed(
        self, images: Sequence[FloatArray], modality: Modality, reference: FloatArray | None = None
    ) -> list[float]:
        """Scores of single images as displayed, from 0 (black) to 255 (white)."""
        model, shown = self._models[modality], Presentation(modality, Units.DISPLAY)
        truth = None if reference is None else np.ascontiguousarray(reference, np.float32)

        def score(image: FloatArray) -> float:
            if truth is not None and truth.shape != image.shape:
                raise InvalidInput(
                    f"the reference's shape is {truth.shape}, but the image's is {image.shape}"
                )
            return model.score(view_of(np.ascontiguousarray(image, np.float32), shown, truth))

        return map_slices(score, images)

    def _findings(self, survey: Survey, reference: Volume | None) -> Report:
        try:
            if reference is not None:
                check_reference(survey.volume, reference)
            return self._measured(survey, reference)
        except (Unmeasurable, InvalidInput) as error:
            return Report(unmeasured={WITHOUT_REFERENCE if reference is None else WITH_REFERENCE: str(error)})

    def _measured(self, survey: Survey, reference: Volume | None) -> Report:
        model, shown = self._models[survey.volume.modality], upright_presentation(survey)
        reasons, pairs = [], []

        def judged(image: Image, shown: Presentation, truth: Image | None = None) -> SliceScore | None:
            try:
                view = view_of(image, shown, truth)
            except Unmeasurable as error:
                reasons.append(str(error))
                return None
            if view.reference is not None:
                pairs.append((view.image, view.reference))
            return SliceScore(model.score(view), float(view.body.sum()))

        def score(index: int) -> SliceScore | None:
            try:
                truth = None if reference is None else survey.upright(reference.image(index))
            except DamagedSlice as error:
                raise Unmeasurable(f"slice {index + 1} of the reference cannot be read: {error}") from error
            return judged(survey.upright(survey.image(index)), shown, truth)

        indices = list(dict.fromkeys(sampled_slices(survey) + survey.suspects))
        found = map_slices(score, indices)
        scores = {index: one for index, one in zip(indices, found, strict=True) if one}
        if not scores:
            raise Unmeasurable(min(reasons, default="the series shows no patient"))
        if reference is None:
            across = [one for one in map_slices(lambda cut: judged(*cut), cross_sections(survey)) if one]
            name, measure = (
                WITHOUT_REFERENCE,
                series_measure(survey, scores, across, model.repeat_sd["image"]),
            )
        else:
            check_content(pairs)
            name, measure = WITH_REFERENCE, series_measure(survey, scores, [], model.repeat_sd["reference"])
            measure = replace(measure, high=min(measure.high, 0))
        profile = Curve([*sorted(scores)], [scores[index].score for index in sorted(scores)])
        worst = worst_slices(survey, scores, score) if reference is None or measure.value < 0 else []
        evidence = Evidence(profiles={name: profile}, worst_slices=worst)
        return Report(measures={name: measure}, evidence=evidence)
