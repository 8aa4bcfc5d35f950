"""Rankings from the ranking app's exported votes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reconiq.errors import InvalidInput, ReconiqError
from reconiq.perception.view import Presentation
from reconiq.reading import read_volume
from reconiq.reading.tables import Row, read_table
from reconiq.volume import Image, Modality, Units
from reconiq_training.perceptual.augmentation import posed
from reconiq_training.perceptual.rankings import Candidate, Labels, Picture, Ranking
from reconiq_training.perceptual.ratings import beside
from reconiq_training.perceptual.scans import CleanSlice, corruptible

_LEFT_PREFERRED = {"left": 1.0, "tie": 0.5, "right": 0.0}


@dataclass(frozen=True)
class VotesTable:
    """The votes on one pair, from any rater and on either side, are pooled into a share."""

    path: Path
    modality: Modality

    def rankings(self) -> Iterator[Ranking[Picture]]:
        pairs: dict[tuple[str, ...], list[Row]] = defaultdict(list)
        for row in self._rows():
            pairs[row["reference"], *sorted([row["left"], row["right"]])].append(row)
        for rows in pairs.values():
            first = rows[0]
            votes = np.array([_left_preferred(row) for row in rows])
            share = np.where([row["left"] == first["left"] for row in rows], votes, 1 - votes).mean()
            reference = self._image(first, "reference") if first["reference"] else None
            candidates = []
            for side in ("left", "right"):
                picture = Picture(self._image(first, side), self._shown, reference)
                if reference is not None and reference.shape != picture.image.shape:
                    raise first.error(f"the {side} image and its reference differ in shape")
                candidates.append(Candidate(_subject(first), [picture, posed(picture, first.line)]))
            preferred = np.array([[np.nan, share], [1 - share, np.nan]])
            yield Ranking(candidates, preferred, np.nan_to_num(np.sign(preferred - 0.5)), Labels.PEOPLE)

    def clean_slices(self) -> Iterator[CleanSlice]:
        for row in {row["reference"]: row for row in self._rows() if row["reference"]}.values():
            yield CleanSlice(
                _subject(row), "voted", corruptible(Picture(self._image(row, "reference"), self._shown))
            )

    @property
    def _shown(self) -> Presentation:
        return Presentation(self.modality, Units.DISPLAY)

    def _rows(self) -> list[Row]:
        rows = read_table(self.path, ["left", "right", "choice"])
        ours = [row for row in rows if row["modality"].upper() in ("", self.modality)]
        if not ours:
            raise InvalidInput(f"none of the table's {len(rows)} votes is on {self.modality} images")
        return ours

    def _image(self, row: Row, column: str) -> Image:
        try:
            volume = read_volume(beside(self.path, row[column]), modality=self.modality)
        except ReconiqError as error:
            raise row.error(f"its {column} image cannot be used: {error}") from error
        if volume.units is not Units.DISPLAY or len(volume) > 1:
            raise row.error(f"its {column} image must be a PNG of what the rater saw")
        return volume.image(0)


def _left_preferred(row: Row) -> float:
    if row["choice"].lower() not in _LEFT_PREFERRED:
        raise row.error(f"choice must be left, right or tie, not {row['choice']!r}")
    return _LEFT_PREFERRED[row["choice"].lower()]


def _subject(row: Row) -> str:
    return row["subject"] or row["reference"] or min(row["left"], row["right"])
