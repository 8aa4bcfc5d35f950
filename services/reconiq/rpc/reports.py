"""Reports to and from their messages. Numbers travel as doubles, so nothing is rounded."""

from collections.abc import Iterable, Mapping
from typing import Any

from google.protobuf.message import Message

from reconiq.catalogue import Definition
from reconiq.report import (
    Anatomy,
    Artefact,
    ContrastDetail,
    Curve,
    Evidence,
    Measure,
    Module,
    Outcome,
    Report,
    Site,
    Status,
    Task,
    Verdict,
)
from reconiq.v1 import report_pb2 as pb
from reconiq.volume import SliceLabel


def optional(message: Message, field: str) -> Any:
    return getattr(message, field) if message.HasField(field) else None


def task_to_proto(task: Task | None) -> pb.Task | None:
    return pb.Task(**vars(task), contrast_detail=isinstance(task, ContrastDetail)) if task else None


def task_from_proto(task: pb.Task | None) -> Task | None:
    if task is None:
        return None
    return (ContrastDetail if task.contrast_detail else Task)(task.diameter_mm, task.contrast_hu)


def models_to_proto(versions: Mapping[str, str]) -> list[pb.Model]:
    return [pb.Model(name=name, version=version) for name, version in versions.items()]


def models_from_proto(models: Iterable[pb.Model]) -> dict[str, str]:
    return {model.name: model.version for model in models}


def labels_to_proto(labels: Iterable[SliceLabel]) -> list[pb.SliceLabel]:
    return [pb.SliceLabel(**label._asdict()) for label in labels]


def labels_from_proto(labels: Iterable[pb.SliceLabel]) -> list[SliceLabel]:
    return [
        SliceLabel(label.slice, *(optional(label, name) for name in SliceLabel._fields[1:]))
        for label in labels
    ]


def definition_to_proto(entry: Definition) -> pb.MeasureDefinition:
    return pb.MeasureDefinition(
        name=entry.name,
        label=entry.label,
        meaning=entry.meaning,
        unit=entry.unit.symbol,
        ucum=entry.unit.ucum,
        better=entry.better,
        methods=[
            pb.MeasureMethod(
                modality=modality,
                version=method.version,
                family=method.family,
                bundle=method.bundle,
                phantoms_only=method.phantoms_only,
            )
            for modality, method in entry.methods.items()
        ],
    )


def report_to_proto(report: Report) -> pb.Report:
    """Everything but `source`."""
    evidence = report.evidence
    return pb.Report(
        status=pb.Status.Value(f"STATUS_{report.status.name}"),
        reason=report.reason,
        series_uid=report.series_uid,
        modality=report.modality,
        slices=report.slices,
        warnings=report.warnings,
        measures=[pb.Measure(name=name, **vars(measure)) for name, measure in report.measures.items()],
        unmeasured=[pb.Unmeasured(name=name, reason=reason) for name, reason in report.unmeasured.items()],
        models=models_to_proto(report.models),
        methods=[pb.Method(measure=name, version=version) for name, version in report.methods.items()],
        artefacts=[pb.Artefact(**vars(artefact)) for artefact in report.artefacts],
        borrowed=[pb.Loan(measure=name, source=source) for name, source in report.borrowed.items()],
        verdicts=[pb.Verdict(measure=name, **vars(each)) for name, each in report.verdicts.items()],
        modules=[pb.Module(**vars(module)) for module in report.modules],
        anatomy=report.anatomy,
        task=task_to_proto(report.task),
        evidence=pb.Evidence(
            curves=[pb.Curve(name=name, x=x, y=y) for name, (x, y) in evidence.curves.items()],
            profiles=[pb.Curve(name=name, x=x, y=y) for name, (x, y) in evidence.profiles.items()],
            sites=[
                pb.Sites(
                    name=name,
                    slices=[site.slice for site in sites],
                    rows=[site.row for site in sites],
                    columns=[site.column for site in sites],
                )
                for name, sites in evidence.sites.items()
            ],
            worst_slices=evidence.worst_slices,
            worst_reasons=[evidence.worst_reasons.get(index, "") for index in evidence.worst_slices],
            labels=labels_to_proto(evidence.labels),
        ),
    )


def report_from_proto(report: pb.Report) -> Report:
    evidence = report.evidence
    return Report(
        status=Status[pb.Status.Name(report.status).removeprefix("STATUS_")],
        reason=optional(report, "reason"),
        series_uid=optional(report, "series_uid"),
        modality=optional(report, "modality"),
        slices=report.slices,
        warnings=list(report.warnings),
        measures={each.name: Measure(each.value, each.low, each.high) for each in report.measures},
        unmeasured={each.name: each.reason for each in report.unmeasured},
        models=models_from_proto(report.models),
        methods={each.measure: each.version for each in report.methods},
        artefacts=[Artefact(each.kind, list(each.slices), list(each.radii_mm)) for each in report.artefacts],
        borrowed={each.measure: each.source for each in report.borrowed},
        verdicts={
            each.measure: Verdict(
                Outcome(each.outcome), each.basis, optional(each, "least"), optional(each, "most")
            )
            for each in report.verdicts
        },
        modules=[Module(each.kind, list(each.slices)) for each in report.modules],
        anatomy=Anatomy(report.anatomy) if report.anatomy else None,
        task=task_from_proto(optional(report, "task")),
        evidence=Evidence(
            curves={each.name: Curve(list(each.x), list(each.y)) for each in evidence.curves},
            profiles={each.name: Curve(list(each.x), list(each.y)) for each in evidence.profiles},
            sites={
                each.name: list(map(Site, each.slices, each.rows, each.columns)) for each in evidence.sites
            },
            worst_slices=list(evidence.worst_slices),
            worst_reasons={
                index: reason
                for index, reason in zip(evidence.worst_slices, evidence.worst_reasons, strict=False)
                if reason
            },
            labels=labels_from_proto(evidence.labels),
        ),
    )
