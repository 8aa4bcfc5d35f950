"""Joining several servers' reports on one series into the report that one process would give."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from reconiq.catalogue import in_order, methods_for
from reconiq.families import FAMILIES
from reconiq.report import Anatomy, Report, Status

T = TypeVar("T")
NOT_TAKEN = "the server did not take this measure; it may run an older release of reconiq"


def joined(replies: Sequence[tuple[Collection[str], Report]]) -> Report:
    """`replies` holds each server's report with the families that the server was asked for.

    Every measure that applies ends up with a value or a reason. If the series failed at any server, it
    has failed, as it would in one process. Warnings and artefacts are listed in the order of `replies`.
    """
    reports = [report for _, report in replies]
    for report in reports:
        if report.status is Status.FAILED:
            return report
    if not any(report.measures or report.unmeasured for report in reports):
        return reports[0]  # the file is not an image that is scored
    whole = functools.reduce(Report.merged, (_only(families, report) for families, report in replies))
    whole = replace(whole, status=Status.SCORED, reason=None, unmeasured=_reasons(whole)).concluded()
    return replace(
        whole,
        measures=in_order(whole.measures),
        unmeasured=in_order(whole.unmeasured),
        methods=in_order(whole.methods),
    )


def _reasons(report: Report) -> dict[str, str]:
    """A reason for every measure without a value, family by family as one process takes them."""
    given, reasons = report.unmeasured, {}
    for family in FAMILIES:
        for entry, method in methods_for(report.modality, report.anatomy):
            if method.family == family and entry.name not in report.measures and not method.if_present:
                # A server may give one reason for a whole family, under the family's name.
                reasons[entry.name] = given.get(entry.name) or given.get(family, NOT_TAKEN)
    return reasons | _without(FAMILIES, given)


def _only(families: Collection[str], report: Report) -> Report:
    """The report without the measures and models that another address answers for."""
    every = [*methods_for(report.modality, None), *methods_for(report.modality, Anatomy.PHANTOM)]
    others = {entry.name for entry, method in every if method.family not in families}
    return replace(
        report,
        measures=_without(others, report.measures),
        unmeasured=_without(others, report.unmeasured),
        methods=_without(others, report.methods),
        borrowed=_without(others, report.borrowed),
        verdicts=_without(others, report.verdicts),
        models=models_of(families, report.models),
    )


def models_of(families: Collection[str], versions: Mapping[str, str]) -> dict[str, str]:
    """A server's bundle versions, without those of the families that it was not asked for."""
    others = [name for family in FAMILIES.values() if family.name not in families for name in family.bundles]
    return _without(others, versions)


def _without(names: Collection[str], items: Mapping[str, T]) -> dict[str, T]:
    return {name: item for name, item in items.items() if name not in names}
