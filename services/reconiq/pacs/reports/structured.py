"""A result as a DICOM Measurement Report (PS3.16 TID 1500)."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import EnhancedSRStorage

from reconiq.catalogue import definition, in_order
from reconiq.fleet.result import Result
from reconiq.pacs.reports import identity
from reconiq.pacs.reports.cover import Cover
from reconiq.pacs.reports.identity import Edition, plain
from reconiq.presentation.labels import (
    by_reason,
    format_artefact,
    format_modules,
    format_verdicts,
    format_worst,
)
from reconiq.report import Measure, Report
from reconiq.volume import Modality

KIND = "report"
SCHEME = "99RECONIQ"  # DICOM reserves designators that begin with 99 for private coding schemes
NOTICE = "For monitoring image quality. Not for diagnosis."

_DIGITS = 5  # significant figures


def structured_report(edition: Edition, cover: Cover, predecessor: Edition | None) -> Dataset:
    """Write a result as an Enhanced SR document in the study of its images.

    `predecessor` is the earlier report that this one replaces, if there is one.
    """
    result, source = edition.result, cover.header()
    device = hd.sr.DeviceObserverIdentifyingAttributes(identity.uid("device"), name="reconiq")
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)),
        codes.cid100.CTUnspecifiedBodyRegion
        if result.report.modality == Modality.CT
        else codes.cid100.MRIUnspecifiedBodyRegion,
        [_measurement_group(result, source, cover.instance_uids)],
    )
    document = hd.sr.EnhancedSR(
        [
            _reference(source.StudyInstanceUID, result.series_uid, source.SOPClassUID, uid)
            for uid in cover.instance_uids
        ],
        content,
        series_number=identity.SERIES_NUMBER,
        is_complete=True,
        is_final=True,
        previous_versions=[_report_reference(source.StudyInstanceUID, predecessor)] if predecessor else None,
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(SCHEME, name="reconiq measures")],
        **edition.attributes(KIND, source),
    )
    return identity.file_under(document, source, edition)


def remarks(report: Report) -> Iterator[str]:
    """The sentences that qualify a report's numbers, such as the task, the warnings and the worst slices."""
    for entry in map(definition, report.measures):
        if entry.uses_task and (task := report.task):
            contrast = "" if entry.finds_contrast else f" and {task.contrast_hu:g} HU"
            yield f"{entry.label} is for a sphere of {task.diameter_mm:g} mm{contrast}."
    if report.modules:
        yield f"Modules: {format_modules(report)}"
    yield from (line for line, _ in format_verdicts(report.verdicts))
    yield from (f"Artefact: {format_artefact(artefact, report.evidence)}" for artefact in report.artefacts)
    yield from (f"Warning: {warning}" for warning in report.warnings)
    yield from (f"Worst: {line}" for line in format_worst(report.evidence))
    for source, labels in by_reason(report.borrowed).items():
        yield f"Borrowed ({'; '.join(labels)}): from {source}"
    for reason, labels in by_reason(report.unmeasured).items():
        yield f"Not measured ({'; '.join(labels)}): {reason}"
    yield "Intervals are 95%, for scanning this patient again."
    yield NOTICE


def _measurement_group(
    result: Result, source: Dataset, instance_uids: Sequence[str]
) -> hd.sr.MeasurementsAndQualitativeEvaluations:
    report = result.report
    name = ", ".join(
        filter(None, [f"Series {source.get('SeriesNumber') or result.series_uid}", result.label])
    )
    group = hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(identity.series_uid(result, "measurements"), plain(name)),
        algorithm_id=hd.sr.AlgorithmIdentification(
            "reconiq",
            version("reconiq"),
            [*map(plain, _versions(report))] or None,
        ),
        measurements=[_measurement(name, measure) for name, measure in in_order(report.measures).items()],
        source_images=[
            hd.sr.SourceImageForMeasurementGroup(source.SOPClassUID, uid) for uid in instance_uids
        ],
    )
    group[0].ContentSequence.extend(
        hd.sr.TextContentItem(codes.DCM.Comment, plain(remark), "CONTAINS") for remark in remarks(report)
    )
    return group


def _versions(report: Report) -> Iterator[str]:
    yield from (f"{model} model {version}" for model, version in sorted(report.models.items()))
    yield from (f"{name} method {report.method_of(name)}" for name in in_order(report.measures))


def _measurement(name: str, measure: Measure) -> hd.sr.Measurement:
    """One measure as a numeric content item, with the distances to the ends of its 95% interval."""
    entry = definition(name)
    concept = Code(*entry.dicom_concept or (name, SCHEME, plain(entry.label)))
    unit = Code(entry.unit.ucum, "UCUM", entry.unit.name)
    measurement = hd.sr.Measurement(concept, _rounded(measure.value), unit)
    # The margins are added by hand, because highdicom's MeasurementProperties would give them no unit.
    margins = (
        (codes.cid225.RangeOfUpperMeasurementUncertainty, measure.high - measure.value),
        (codes.cid225.RangeOfLowerMeasurementUncertainty, measure.value - measure.low),
    )
    measurement[0].ContentSequence = hd.sr.ContentSequence(
        [
            hd.sr.NumContentItem(code, _rounded(size), unit, relationship_type="HAS PROPERTIES")
            for code, size in margins
        ]
    )
    return measurement


def _rounded(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}")


def _report_reference(study_uid: str, edition: Edition) -> Dataset:
    return _reference(
        study_uid, identity.series_uid(edition.result, KIND), EnhancedSRStorage, edition.instance_uid(KIND)
    )


def _reference(study_uid: str, series_uid: str, sop_class_uid: str, sop_instance_uid: str) -> Dataset:
    """A dataset that holds just enough for highdicom to refer to a DICOM object.

    Its patient tags are blank, because highdicom refuses some values that scanners write.
    """
    reference = Dataset()
    for keyword in identity.REQUIRED:
        setattr(reference, keyword, None)
    reference.StudyInstanceUID, reference.SeriesInstanceUID = study_uid, series_uid
    reference.SOPClassUID, reference.SOPInstanceUID = sop_class_uid, sop_instance_uid
    return reference
