"""Going through a range of days with one study on disk at a time, by C-MOVE or by DICOMweb."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Protocol

from reconiq.errors import InvalidInput, Unavailable
from reconiq.pacs.handlers import registry
from reconiq.pacs.retrieve.search import Matches, StudySearch


class Incomplete(Unavailable):
    """The PACS answered, but not with all that was asked for. The next request may well succeed."""


@dataclass(frozen=True)
class Retrieved:
    """One study. `folder` holds the series that came whole, and is deleted when the next study is fetched.

    `problem` says what was left out, and why. A day that could not be listed whole comes with an empty folder.
    """

    folder: Path
    problem: str | None = None


class Archive(Protocol):
    """Each method raises a `ReconiqError` if there is no use in going on."""

    def find_studies(self, keys: dict[str, str]) -> Matches:
        """The studies that match these values, which are given by DICOM keyword."""
        ...

    def find_series(self, study_uid: str) -> Matches: ...

    def fetch(self, study_uid: str, series_uid: str, folder: Path) -> None:
        """Raises `Incomplete` unless the whole series came."""
        ...


def walk(archive: Archive, since: date, until: date, scratch: Path) -> Iterator[Retrieved]:
    """Yield the studies that hold a modality which some handler takes, the oldest day first."""
    if until < since:
        raise InvalidInput(f"the range of days ends ({until}) before it begins ({since})")
    scratch.mkdir(parents=True, exist_ok=True)
    modalities = {modality for handler in registry.HANDLERS for modality in handler.modalities}
    search = StudySearch(archive.find_studies, sorted(modalities))
    for day in (since + timedelta(days) for days in range((until - since).days + 1)):
        studies = search.studies(day)
        if studies.failure:
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                yield Retrieved(Path(folder), f"studies of {day} may be missing, as {studies.failure}")
        for study_uid in studies.found:
            with tempfile.TemporaryDirectory(dir=scratch, prefix="retrieved-") as folder:
                problems = list(_fetch_study(archive, study_uid, Path(folder)))
                if problems or any(Path(folder).iterdir()):
                    problem = f"study {study_uid}: {'; '.join(problems)}" if problems else None
                    yield Retrieved(Path(folder), problem)


def _fetch_study(archive: Archive, study_uid: str, folder: Path) -> Iterator[str]:
    series = archive.find_series(study_uid)
    if series.failure:
        yield f"series may be missing, as {series.failure}"
    wanted = [uid for uid, modality in series.found.items() if registry.is_worth_fetching(modality)]
    for number, series_uid in enumerate(wanted):
        # Part of a series would be scored as if it were the whole, so only a whole one is kept.
        with tempfile.TemporaryDirectory(dir=folder) as staging:
            arriving = Path(staging, "series")
            arriving.mkdir()
            try:
                archive.fetch(study_uid, series_uid, arriving)
            except Incomplete as error:
                yield f"series {series_uid} was left out, as {error}"
            else:
                arriving.rename(folder / str(number))
