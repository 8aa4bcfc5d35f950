"""What the `reconiq votes` commands share."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reconiq.volume import Modality

if TYPE_CHECKING:
    from reconiq.ranking.store import RankingStore

Kind = Annotated[Modality | None, typer.Option(case_sensitive=False, help="For files that do not say.")]
TextFree = Annotated[
    bool, typer.Option("--text-free", help="You have checked that no PNG among them shows any text.")
]
References = Annotated[
    list[Path] | None,
    typer.Option(
        "--reference", exists=True, help="Clean scans, shown on request: a file or folder. Repeatable."
    ),
]
Yes = Annotated[bool, typer.Option("--yes", help="Delete without asking.")]


def open_ranking(config: Path | None, data_dir: Path | None, *, create: bool = True) -> "RankingStore":
    from reconiq.node.configuration import load_settings
    from reconiq.node.stores import open_database, open_store
    from reconiq.ranking.store import RankingStore

    settings = load_settings(config, {"data_dir": data_dir})
    return RankingStore(open_store(settings, open_database(settings, create=create)).database)


def leave_out(source: str, reason: object) -> None:
    print(f"Left out {source}: {reason}", file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def confirm_deletion(what: str, *, yes: bool) -> None:
    try:
        agreed = yes or typer.confirm(f"This deletes {what}. It cannot be undone. Go on?")
    except typer.Abort:
        agreed = False
    if not agreed:
        sys.exit("Nothing was deleted. To delete without being asked, add --yes.")
