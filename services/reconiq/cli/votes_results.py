"""`reconiq votes results`: print a reader study's result."""

import json
import sys
from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from reconiq.cli.node_options import Config, DataDir
from reconiq.cli.votes_options import counted, open_ranking

if TYPE_CHECKING:
    from reconiq.ranking.studies.bradley_terry import Estimate
    from reconiq.ranking.studies.results import Result


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


def results(
    study: Annotated[str | None, typer.Argument(help="The study's name, if there are several.")] = None,
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="CSV lists each vote with its methods.")
    ] = Format.TEXT,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Say which of a study's methods its raters prefer, and how well the metrics agree with them."""
    from reconiq.presentation.csv_table import write_csv
    from reconiq.ranking.studies.organising import find_study
    from reconiq.ranking.studies.results import named_votes, result_of

    store = open_ranking(config, data_dir, create=False)
    found = find_study(store, study).id
    if form is Format.CSV:
        write_csv(named_votes(store, found), sys.stdout)
        return
    result = result_of(store, found)
    if form is Format.TEXT:
        _print(result)
        return
    fields = asdict(result)
    fields["study"]["raters"] = [each._asdict() for each in result.study.raters]
    print(json.dumps({"verdict": result.verdict, **fields}, indent=2, default=lambda time: time.isoformat()))


def _print(result: "Result") -> None:
    from reconiq.ranking.studies.metrics import TITLES, format_metric

    study = result.study
    print(
        f"{study.name}: {study.done:,} of {counted(study.total, 'vote')}, from "
        f"{counted(sum(each.done > 0 for each in study.raters), 'rater')} on {counted(study.cases, 'case')}."
        + ("" if study.is_closed or study.done == study.total else " This is an interim result.")
    )
    print(result.verdict)
    if not result.standings:
        return
    measured = list(result.standings[0].metrics)
    _table(
        ["Method", "Score", "95% interval", *(TITLES[name] for name in measured)],
        [
            [
                each.method,
                *_cells(each.score, "+z.2f"),
                *(format_metric(*one) for one in each.metrics.items()),
            ]
            for each in result.standings
        ],
    )
    _table(
        ["Head to head", "Preferred", "95% interval", "Won", "Tied", "Lost"],
        [
            [
                f"{each.method} over {each.other}",
                *_cells(each.preferred, ".0%"),
                each.wins,
                each.ties,
                each.losses,
            ]
            for each in result.duels
        ],
    )
    agreeing = [[TITLES[each.metric], *_cells(each.agreement, ".0%"), each.votes] for each in result.metrics]
    if result.between_raters is not None:
        agreeing.append(["Another rater", f"{result.between_raters:.0%}", "", ""])
    _table(["Agreement with the votes", "Share", "95% interval", "Votes"], agreeing)
    order = [each.method for each in result.standings]
    _table(
        ["Each rater's scores", *order],
        [[rater, *(f"{own[method]:+z.2f}" for method in order)] for rater, own in result.by_rater.items()],
    )


def _cells(estimate: "Estimate", spec: str) -> list[object]:
    interval = "none" if estimate.low is None else f"{estimate.low:{spec}} to {estimate.high:{spec}}"
    return [f"{estimate.value:{spec}}", interval]


def _table(headings: list[str], rows: list[list[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    if not rows:
        return
    first, *others = headings
    table = Table(first, *(Column(each, justify="right") for each in others), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    print()
    # Names are users' text, so nothing in them is read as markup. The width keeps a number from being cut short.
    Console(markup=False, emoji=False, highlight=False, width=2000).print(table)
