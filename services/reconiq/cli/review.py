"""`reconiq review`: the protocol review, as a document and a spreadsheet."""

from pathlib import Path
from typing import Annotated

import typer

from reconiq.cli.node_options import Config, DataDir
from reconiq.errors import InvalidInput

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
_DAY = "YYYY-MM-DD"


@app.command()
def review(
    config: Config = None,
    data_dir: DataDir = None,
    since: Annotated[
        str | None, typer.Option(metavar=_DAY, help="First day.", show_default="a year before --until")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar=_DAY, help="Last day.", show_default="today")] = None,
    protocol: Annotated[str | None, typer.Option(help="Only this one: a name or an id.")] = None,
    scanner: Annotated[str | None, typer.Option(help="Only this one: a name or an id.")] = None,
    html: Annotated[
        Path | None, typer.Option(help="Write the document to print and sign.", dir_okay=False)
    ] = None,
    xlsx: Annotated[Path | None, typer.Option(help="Write the Excel workbook.", dir_okay=False)] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the medians and quartiles.", dir_okay=False)] = None,
) -> None:
    """Review dose beside quality, by protocol and scanner, and print what to do first. The node may be running."""
    for kind, path in (("html", html), ("xlsx", xlsx), ("csv", csv)):
        # The ending is checked so that a slip cannot overwrite an image or the database.
        if path and (path.suffix.lower() != f".{kind}" or not path.parent.is_dir()):
            raise typer.BadParameter(f"--{kind} names a file that ends in .{kind}, in a folder that exists")
    from reconiq.fleet.filters import parse_query
    from reconiq.fleet.review.document import document_html
    from reconiq.fleet.review.period import Period
    from reconiq.fleet.review.review import review
    from reconiq.fleet.review.spreadsheet import figures_csv, workbook
    from reconiq.node.configuration import load_settings
    from reconiq.node.stores import read_store
    from reconiq.presentation.labels import printable

    period = Period.parse(since, until)
    store = read_store(load_settings(config, {"data_dir": data_dir}))
    only = parse_query(store, protocol=protocol, scanner=scanner)
    with store.database.read() as connection:
        made = review(connection, period, only.protocol_id, only.scanner_id)
    for path, write in (
        (html, lambda made: document_html(made).encode()),
        (xlsx, workbook),
        (csv, figures_csv),
    ):
        if path:
            try:
                path.write_bytes(write(made))
            except OSError as error:
                raise InvalidInput(f"the {path.suffix} file cannot be written: {error.strerror}") from error

    exams, protocols = sum(section.total.now.exams for section in made.sections), len(made.sections)
    print(f"{period}: {exams:,} exam{'s' * (exams != 1)} of {protocols:,} protocol{'s' * (protocols != 1)}.")
    for rank, (section, line, text, saving) in enumerate(actions := made.actions, 1):
        if saving:
            text += f" The 95% interval is {saving.cut.low:.0%} to {saving.cut.high:.0%}."
            text += f" It would have spared {saving.mgy:,.0f} mGy." if saving.mgy else ""
        print(printable(f"{rank}. {section.protocol}, {line.scanner}: {text}"))
    if exams and not actions:
        print(
            "The rules for dose advice show no saving, no alert is open, and no scanner is often outside a limit."
        )
    if not (html or xlsx or csv):
        print("--html FILE writes the whole review, and --xlsx FILE a spreadsheet.")
