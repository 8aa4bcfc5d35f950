"""Check borrowed values on public scans, against what the same scans give when they are not cropped.

    python -m benchmarks.borrowing DATA_FOLDER

It prints the rows of the table in docs/methods/borrowing.md.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from reconiq.borrowed import Borrowed
from reconiq.fleet.lending import resolution
from reconiq.fleet.lending.diameter import lent_diameter
from reconiq.fleet.lending.standing import Member, Standing, Whose
from reconiq.reading import read
from reconiq.report import Measure, Report, Task
from reconiq.scoring.assessor import FamilyAssessor
from reconiq.scoring.scorer import LocalScorer
from reconiq.volume import Volume

FIELD_MM = 160  # as for a heart or a spine
SCORER = LocalScorer([FamilyAssessor("detectability")])


def measured(volume: Volume) -> tuple[Report, Standing]:
    report, standing = SCORER.score(volume), Standing.of(volume, volume.acquisition, "one frame", Task())
    assert standing
    return report, standing.having_measured(report)


def volumes(*folders: Path) -> list[Volume]:
    return [found.volume for folder in folders for found in read(folder) if found.volume]


def part(volume: Volume, along: slice) -> Volume:
    assert volume.positions_mm
    return replace(volume, slices=volume.voxels()[along], positions_mm=volume.positions_mm[along])


def cropped(volume: Volume) -> Volume:
    assert volume.spacing
    size = round(FIELD_MM / volume.spacing.row_mm)
    start = (volume.rows - size) // 2
    voxels = volume.voxels()[:, start : start + size, start : start + size]
    return replace(volume, slices=voxels, rows=size, columns=size)


def within_exams(data: Path) -> Iterator[tuple[str, Measure, Measure]]:
    """Each half of a series is cropped and borrows from the whole. The truth is that half, uncropped."""
    for volume in volumes(*(data / "ct" / name for name in ("chest", "abdomen", "head", "phantoms/thorax"))):
        lender = measured(volume)[1]
        member = Member(0, Whose("", "", 0), 0, None, lender)
        for along in np.s_[: len(volume) // 2], np.s_[len(volume) // 2 :]:
            truth, tight = SCORER.score(part(volume, along)), cropped(part(volume, along))
            borrower = measured(tight)[1]
            pixel_mm = max(borrower.place.pixel_mm)
            mtf = lender.resolution and resolution.pooled([lender], pixel_mm, resolution.EXAM_SD, "")
            report = SCORER.score(tight, borrowed=Borrowed(mtf, lent_diameter(borrower, [member])))
            for name in (
                report.borrowed.keys() & truth.measures.keys() & {"f50_per_mm", "diameter_mm", "dprime"}
            ):
                yield f"`{name}`, from the exam", report.measures[name], truth.measures[name]
            if "dprime" in report.borrowed:
                yield "`noise_hu`, the crop's own", report.measures["noise_hu"], truth.measures["noise_hu"]


def from_history(data: Path) -> Iterator[tuple[str, Measure, Measure]]:
    """Each patient of one scanner borrows from the others. The truth is that patient's own f50."""
    patients = [each for _, each in map(measured, volumes(data / "ct/one-scanner")) if each.resolution]
    for patient in patients:
        pixel_mm = max(patient.place.pixel_mm)
        others = [each for each in patients if each is not patient and resolution.can_lend(each, pixel_mm)]
        if (
            patient.resolution
            and others
            and (lent := resolution.pooled(others, pixel_mm, resolution.HISTORY_SD, ""))
        ):
            yield "`f50_per_mm`, from history", lent.f50_per_mm, patient.resolution.measure


if __name__ == "__main__":
    cases = defaultdict(list)
    for source in within_exams, from_history:
        for name, lent, truth in source(Path(sys.argv[1])):
            cases[name].append((lent, truth))
    for name, pairs in sorted(cases.items()):
        errors = [abs(lent.value / truth.value - 1) for lent, truth in pairs]
        width = np.median([(lent.high - lent.low) / 2 / lent.value for lent, _ in pairs])
        held = sum(lent.low <= truth.value <= lent.high for lent, truth in pairs)
        print(
            f"| {name} | {len(pairs)} | {np.median(errors):.1%} | {max(errors):.1%} | ±{width:.1%} | {held} |"
        )
