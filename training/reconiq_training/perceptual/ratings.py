"""Rankings from a table of people's ratings: a row for each image, or for each image and reader."""

import contextlib
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from reconiq.errors import InvalidInput, ReconiqError
from reconiq.measures.common.reference import check_reference
from reconiq.measures.common.scan import Scan
from reconiq.measures.scans import scan_of
from reconiq.reading import read, read_volume
from reconiq.reading.tables import MissingColumns, Row, column_name, read_table
from reconiq.volume import Modality
from reconiq_training.perceptual.augmentation import posed
from reconiq_training.perceptual.patients import Mention
from reconiq_training.perceptual.rankings import Candidate, Labels, Picture, Ranking, preference_of_gap
from reconiq_training.perceptual.scans import CleanSlice, as_served, corruptible

REFERENCE = "reference"
_RATING_COLUMNS = ("rating", "score", "mos", "structure")
_LABELS = ("subject", "method", "anatomy")
_LOG_ODDS_PER_SD = 2.0  # the difference in score that training aims for between ratings one SD apart
_OVER_SMOOTHING_COST_SD = 0.04  # taken off a rating for each point of noise suppression beyond the ideal
_REFERENCE_LEAD_SD = 0.5  # how far a reference is placed above the best image that was rated against it
_POSES = 2  # augmented copies of each slice; a volume of ten slices or more gets one


@dataclass(frozen=True)
class RatingsTable:
    """A CSV file of ratings. Images that share a reference are compared with each other, or all are if none has one.

    column: the column that holds the ratings. By default it is the first of `_RATING_COLUMNS` that the table has.
    ideal_noise: the best value in the `noise` column, which rates how far noise was suppressed. If it is given, an
        image loses a little for going beyond it.
    """

    path: Path
    modality: Modality
    column: str | None = None
    ideal_noise: float | None = None
    # For a quick trial, only this many references are used, and this many images of each.
    first_images: int | None = None

    def rankings(self) -> Iterator[Ranking[Picture]]:
        groups, column = self._groups()
        spread = np.std([_mean(rows, column) for images in groups.values() for rows in images.values()])
        if not spread:
            raise InvalidInput(f"every image has the same {column}, so there is nothing to rank")
        for images in groups.values():
            row = next(iter(images.values()))[0]
            reference = self._scan(row, REFERENCE) if row[REFERENCE] else None
            candidates = [self._candidate(rows, column, reference) for rows in images.values()]
            grade = np.array([candidate.grade for candidate in candidates])
            merit = grade / spread - _OVER_SMOOTHING_COST_SD * np.nan_to_num(
                [candidate.smoothing for candidate in candidates]
            )
            if reference:
                # The reference is put first by rule, since no image should outscore it. Nobody rated it, so its
                # grade is NaN and its pairs do not count towards accuracy.
                served = as_served(reference)
                candidates.append(Candidate(_subject(row), _posed(served), len(served), REFERENCE))
                grade, merit = np.append(grade, np.nan), np.append(merit, merit.max() + _REFERENCE_LEAD_SD)
            preferred = preference_of_gap(_LOG_ODDS_PER_SD * (merit[:, None] - merit))
            verdict = np.nan_to_num(np.sign(np.round(grade[:, None] - grade, 6)))
            yield Ranking(candidates, preferred, verdict, Labels.PEOPLE)

    def clean_slices(self) -> Iterator[CleanSlice]:
        """The slices to corrupt: those of the references or, where there are none, of the rated scans."""
        for reference, images in self._groups()[0].items():
            rows = [same[0] for same in images.values()]
            for row in rows[:1] if reference else rows:
                for picture in as_served(self._scan(row, REFERENCE if reference else "image")):
                    yield CleanSlice(_subject(row), "rated", corruptible(picture))

    def mentions(self) -> Iterator[Mention]:
        for reference, images in self._groups()[0].items():
            for image, rows in images.items():
                files = [self.path.parent / name for name in (image, reference) if name]
                patients = [found.patient for found in read(files, modality=self.modality) if found.patient]
                for row in rows:
                    yield Mention(_subject(row), row["subject"], files, patients)

    def _groups(self) -> tuple[dict[str, dict[str, list[Row]]], str]:
        """The rows grouped by reference and then by image, and the name of the column of ratings."""
        rows, column = self._rows()
        _check_filled(rows, column, REFERENCE, "images without one need a table of their own")
        _check_filled(rows, column, "subject", "a patient could otherwise fall in two folds")
        groups: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
        for row in _in_one_case(rows):
            if row[column]:  # a reader may have skipped an image
                if not _path(row, "image"):
                    raise row.error(f"it has a {column} but names no image")
                groups[_path(row, REFERENCE)][_path(row, "image")].append(row)
        if not groups:
            raise InvalidInput(f"the table's {column} column is empty")
        first = self.first_images
        return {
            key: dict(islice(images.items(), first)) for key, images in islice(groups.items(), first)
        }, column

    def _rows(self) -> tuple[list[Row], str]:
        column = column_name(self.column or _RATING_COLUMNS[0])
        for name in [column] if self.column else _RATING_COLUMNS:
            for image in ("image", "file"):
                with contextlib.suppress(MissingColumns):
                    return read_table(self.path, [image, name]), name
        return read_table(self.path, ["image", column]), column  # this raises, and names the missing columns

    def _scan(self, row: Row, column: str) -> Scan:
        path = self.path.parent / _path(row, column)
        try:
            return scan_of(read_volume(path, modality=self.modality))
        except ReconiqError as error:
            raise row.error(f"its {column} cannot be used: {error}") from error

    def _candidate(self, rows: list[Row], column: str, reference: Scan | None) -> Candidate[Picture]:
        row, scan = rows[0], self._scan(rows[0], "image")
        if reference:
            try:
                check_reference(scan.volume, reference.volume)
            except InvalidInput as error:
                raise row.error(str(error)) from error
        served = as_served(scan, reference)
        samples = _posed(served)
        smoothing = np.nan if self.ideal_noise is None else max(_mean(rows, "noise") - self.ideal_noise, 0)
        grade = _mean(rows, column)
        return Candidate(
            _subject(row), samples, len(served), row["method"], grade, smoothing, anatomy=row["anatomy"]
        )


def _check_filled(rows: list[Row], rating: str, column: str, why: str) -> None:
    """Refuse a column that is filled on some rated rows and blank on others.

    A spreadsheet saves merged cells as one value followed by blanks, which would otherwise be read as "none".
    """
    filled = next((row for row in rows if row[column]), None)
    blank = next((row for row in rows if row[rating] and _path(row, "image") and not row[column]), None)
    if filled and blank:
        raise blank.error(
            f"its {column} is blank, but line {filled.line} has one. "
            f"Fill it in on every row, unmerging any merged cells; {why}"
        )


def _in_one_case(rows: list[Row]) -> Iterator[Row]:
    """Respell each label in the letter case of its first use, so that "P1" and "p1" cannot fall in two folds."""
    first: dict[tuple[str, str], str] = {}
    for row in rows:
        labels = {name: first.setdefault((name, row[name].casefold()), row[name]) for name in _LABELS}
        yield replace(row, cells=row.cells | labels)


def _posed(served: list[Picture]) -> list[Picture]:
    poses = _POSES if len(served) < 10 else 1
    return served + [posed(picture, seed) for seed in range(poses) for picture in served]


def _path(row: Row, column: str) -> str:
    """The path in a cell, normalised so that different spellings of one file's path match."""
    text = row[column] or (row["file"] if column == "image" else "")
    return text and posixpath.normpath(text.replace("\\", "/"))


def _subject(row: Row) -> str:
    return row["subject"] or _path(row, REFERENCE) or _path(row, "image")


def _mean(rows: list[Row], column: str) -> float:
    return float(np.mean([row.number(column) for row in [row for row in rows if row[column]] or rows]))
