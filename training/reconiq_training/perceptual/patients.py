"""Which subjects are one patient. Votes, ratings and scans each name them in their own way."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from reconiq.reading.found import patient_digest


class Mention(NamedTuple):
    """What one source knows of the patient in some images.

    subject: as that source's candidates bear it. label: typed, or from a file's name.
    patients: digests of the Patient IDs in the files.
    """

    subject: str
    label: str
    files: Sequence[Path]
    patients: Sequence[str] = ()

    def clues(self) -> list[str | Path]:
        """A label may well be the Patient ID, typed in another case."""
        spellings = {self.label, self.label.upper(), self.label.lower()} - {""}
        labels = [patient_digest(spelling.encode()) for spelling in spellings]
        return [*labels, *self.patients, *(file.resolve() for file in self.files)]


def one_name_each(mentions: Iterable[Mention]) -> dict[str, str]:
    """For each subject, the first in order of those that any chain of shared clues joins it to."""
    subjects = DisjointSet()
    first: dict[str | Path, str] = {}
    for mention in mentions:
        subjects.add(mention.subject)
        for clue in mention.clues():
            subjects.merge(mention.subject, first.setdefault(clue, mention.subject))
    return {subject: min(same) for same in subjects.subsets() for subject in same}
