"""The perceptual measures, which estimate how much a radiologist would prefer a series, in log-odds.

`reconiq.catalogue` names the functions `perceptual` and `perceptual_reference`.
"""

from contextlib import suppress
from dataclasses import replace

from reconiq.cores import map_slices
from reconiq.errors import DamagedSlice, InvalidInput, Unmeasurable
from reconiq.measures.common.reference import check_reference
from reconiq.measures.common.scan import Scan, once_per_scan
from reconiq.measures.ct.rings.search import has_ring
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.scans import scan_of
from reconiq.perception.model import PerceptualModel, probability
from reconiq.perception.reference import check_content
from reconiq.perception.sampling import cuts_across, sampled_slices, unusual_slices, upright_presentation
from reconiq.perception.series import SliceScore, series_measure, worst_slices
from reconiq.perception.validated import validation_warnings
from reconiq.perception.view import Presentation, view_of
from reconiq.report import NO_REFERENCE, Anatomy, Curve, Evidence, Finding
from reconiq.volume import Image, Modality, Volume


def perceptual(scan: Scan, model: PerceptualModel) -> Finding:
    """Score the series on its own. Zero is a typical scan among those that the model was trained on."""
    if scan.volume.modality is Modality.CT and scan.anatomy is Anatomy.PHANTOM:
        raise Unmeasurable("people rated only patients, and in a phantom an artefact passes for detail")
    finding = _score_series(scan, model, None)
    with suppress(Unmeasurable):
        # The score against a reference finds the worst slices more reliably, so its list replaces this one.
        if perceptual_reference(scan, model).evidence.worst_slices:
            return replace(finding, evidence=replace(finding.evidence, worst_slices=[], worst_reasons={}))
    return finding


@once_per_scan
def perceptual_reference(scan: Scan, model: PerceptualModel) -> Finding:
    """Score the series against its reference. Zero is the reference itself, and anything else is lower."""
    if scan.reference is None:
        raise Unmeasurable(NO_REFERENCE)
    try:
        return _score_series(scan, model, scan.reference)
    except InvalidInput as mismatch:  # A reference that does not match withholds only this measure.
        raise Unmeasurable(str(mismatch)) from mismatch


def preference(
    model: PerceptualModel, first: Volume, second: Volume, reference: Volume | None = None
) -> float:
    """The probability that a reader prefers `first` to `second`."""
    if first.modality is not second.modality:
        raise InvalidInput(f"{first.modality} cannot be ranked against {second.modality}")
    return probability(
        *(_score_series(scan_of(each), model, reference).measure.value for each in (first, second))
    )


def _reference_slice(reference: Volume, index: int) -> Image:
    try:
        return reference.image(index)
    except DamagedSlice as error:
        name = reference.label(index).name
        raise Unmeasurable(f"{name} of the reference cannot be read: {error}") from error


def _score_series(scan: Scan, model: PerceptualModel, reference: Volume | None) -> Finding:
    """Score the sampled slices and the survey's outliers. A reference that does not match is `InvalidInput`."""
    scan.check_values()
    if reference is not None:
        check_reference(scan.volume, reference)
    elif isinstance(scan, CtScan) and has_ring(scan):
        raise Unmeasurable("the series has a ring artefact, which the model can mistake for fine detail")
    survey, shown = scan.survey, upright_presentation(scan)
    reasons, pairs = [], []

    def score_image(image: Image, shown: Presentation, truth: Image | None = None) -> SliceScore | None:
        try:
            view = view_of(image, shown, truth)
        except Unmeasurable as error:
            reasons.append(str(error))
            return None
        if view.reference is not None:
            pairs.append((view.image, view.reference))
        return SliceScore(model.score(view), float(view.body.sum()))

    def score_slice(index: int) -> SliceScore | None:
        truth = None if reference is None else survey.upright(_reference_slice(reference, index))
        return score_image(survey.upright(survey.image(index)), shown, truth)

    indices = list(dict.fromkeys([*sampled_slices(survey), *unusual_slices(survey)]))
    found = map_slices(score_slice, indices)
    scores = {index: one for index, one in zip(indices, found, strict=True) if one}
    if not scores:
        raise Unmeasurable(min(reasons, default="the series shows no patient"))
    if reference is None:
        reformats = [one for one in map_slices(lambda each: score_image(*each), cuts_across(scan)) if one]
        name, measure = "perceptual", series_measure(survey, scores, reformats, model.repeat_sd["image"])
    else:
        check_content(pairs)
        name, measure = (
            "perceptual_reference",
            series_measure(survey, scores, [], model.repeat_sd["reference"]),
        )
    profile = Curve([*sorted(scores)], [scores[index].score for index in sorted(scores)])
    worst = worst_slices(survey, scores, score_slice) if reference is None or measure.value < 0 else {}
    evidence = Evidence(profiles={name: profile}, worst_slices=[*worst], worst_reasons=worst)
    return Finding(measure, evidence, validation_warnings(scan.volume, scan.anatomy))
