"""Gather the instances of each series, wherever they lie, and hand back its volumes."""

import os
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from reconiq.acquisition.algorithms import strength_in_kernel
from reconiq.errors import ReconiqError
from reconiq.reading.dicom.frames import Frame, frames_of, kind_of
from reconiq.reading.dicom.header import Header
from reconiq.reading.dicom.stacks import Stack, grouped, stacks_of
from reconiq.reading.dicom.volumes import fullest, volume_of
from reconiq.reading.found import BAD_INPUT, Found, NotAnImage, patient_digest
from reconiq.reading.given import Given
from reconiq.reading.limits import Limits


class Belonging(NamedTuple):
    """What the files of one series share. Faulty senders use one Series Instance UID for several patients."""

    series: Hashable
    study_uid: str | None
    patient: str | None

    def may_be(self, other: "Belonging") -> bool:
        """Whether the two differ only where this one is blank."""
        return all(ours in (None, theirs) for ours, theirs in zip(self, other, strict=True))


def series_key(header: Header) -> Belonging:
    """Where the series UID was blanked, the folder and what else the header has stand in for it."""
    tags = header.tags
    series = tags.uid("SeriesInstanceUID") or (
        os.path.dirname(header.blob.name),  # noqa: PTH120 - it may be a name inside a zip
        *map(tags.get, ("SeriesNumber", "SeriesTime", "SeriesDescription")),
    )
    identifier = tags.get("PatientID", b"").strip(b" \0")
    return Belonging(series, tags.uid("StudyInstanceUID"), patient_digest(identifier) if identifier else None)


def join_blanks(images: dict[Hashable, Any]) -> None:
    """Move the files that name no study or no patient to the rest of their series, if only one has its UID."""
    keys = [key for key in images if isinstance(key, Belonging) and isinstance(images[key], Series)]
    for namesakes in grouped(keys, lambda key: key.series).values():
        fullest_key = min(namesakes, key=lambda key: key.count(None))
        if all(key.may_be(fullest_key) for key in namesakes):
            for key in namesakes:
                if key != fullest_key:
                    images[fullest_key].absorb(images.pop(key))


@dataclass
class Series:
    limits: Limits
    uid: str | None = None
    modality: str | None = None
    study_uid: str | None = None
    patient: str | None = None
    frames: list[Frame] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)  # a file's name and the reason, by frame
    faults: list[tuple[str, ReconiqError]] = field(default_factory=list)
    unreadable: int = 0  # damaged files that name no series, and lie in a folder that holds only this one

    def add(self, header: Header) -> None:
        try:
            frames, skipped = frames_of(header, self.limits)
            kind = frames[0].kind if frames else skipped[0]
            self.frames += frames
            self.skipped += [(header.blob.name, each.skip_reason or "") for each in skipped]
        except BAD_INPUT as error:
            kind = kind_of(header.tags, header)
            self.faults.append(
                (header.blob.name, type(error)(str(error)))
            )  # a copy, without the traceback that holds the file's bytes
        self.uid, self.modality = kind.series_uid, self.modality or kind.modality

    def absorb(self, other: "Series") -> None:
        self.frames += other.frames
        self.skipped += other.skipped
        self.faults += other.faults

    @property
    def folders(self) -> set[str]:
        return {os.path.dirname(name) for name in _names(self.frames)}  # noqa: PTH120

    def stacks(self, *, every_repeat: bool = False) -> list[Stack]:
        frames = self.frames
        if self.modality == "CT" and any(frame.rescale for frame in frames):
            # If the other slices need a rescale, a slice that has lost its own cannot be converted to HU.
            needed = any(frame.rescale not in (None, (1, 0)) for frame in frames)
            frames = [frame for frame in frames if frame.rescale or not needed]
        stacks = stacks_of(frames, self.limits, every_repeat=every_repeat)
        files = len({frame.pixels for frame in frames})
        damaged = len(self.faults) + self.unreadable + len({frame.pixels for frame in self.frames}) - files
        for stack in stacks:
            # A damaged file may not tell which stack it belongs to, so each stack is taken to have lost alike.
            stack.lost_slices = round(len(stack.frames) * damaged / files)
            if lost := len(self.frames) - len(frames):
                stack.warnings.append(f"{lost} slices that state no rescale were left out")
            for reason, count in Counter(str(error) for _, error in self.faults).most_common(3):
                stack.warnings.append(f"{count} of the series' files could not be used: {reason}")
        return stacks

    def found(self, given: Given) -> Iterator[Found]:
        try:
            stacks = self.stacks()
        except BAD_INPUT as error:
            stacks = []
            yield self._refused(_names(self.frames), error, len(self.frames))
        for stack, label in zip(stacks, _labels(stacks), strict=True):
            try:
                volume = volume_of(stack, given, self.limits)
            except BAD_INPUT as error:
                yield replace(self._refused(_names(stack.frames), error, len(stack.frames)), stack=label)
            else:
                uids = tuple(frame.uid for frame in stack.frames)
                source = _source(_names(stack.frames))
                whose = self.study_uid, self.patient, stack.frames[0].pixels.blob
                yield Found(
                    source, volume, None, label, uids, *whose, stack.passed_over, _events(stack.frames)
                )
        if self.faults and not self.frames:
            yield self._refused((name for name, _ in self.faults), self.faults[0][1], 0)
        for reason, skips in grouped(self.skipped, lambda skip: skip[1]).items():
            yield self._refused((name for name, _ in skips), NotAnImage(reason), len(skips))

    def _refused(self, names: Iterable[str], error: ReconiqError, slices: int) -> Found:
        return Found.refused(
            _source(names), error, series_uid=self.uid, modality=self.modality, slices=slices
        )


def _events(frames: list[Frame]) -> frozenset[str]:
    stored = b"\\".join({frame.event_uids for frame in frames})
    return frozenset(uid.decode() for uid in re.findall(rb"[0-9.]{1,64}", stored))


def _names(frames: list[Frame]) -> Iterator[str]:
    return (frame.pixels.blob.name for frame in frames)


def _source(names: Iterable[str]) -> str | None:
    """The one file, or the folder that holds them all."""
    distinct = set(names)
    if len(distinct) == 1:
        return distinct.pop() or None
    folders = sorted({os.path.dirname(name) for name in distinct})  # noqa: PTH120
    try:
        return os.path.commonpath(folders) or "."
    except ValueError:  # some absolute and some not
        return folders[0]


def _labels(stacks: list[Stack]) -> list[str]:
    """Name each stack by the traits in which it differs from the others, and then by number."""
    if len(stacks) < 2:
        return [""] * len(stacks)
    traits = [
        (
            kind.pose.plane.value,
            kind.acquisition.kernel,
            None if strength_in_kernel(kind.acquisition.kernel) else kind.acquisition.strength,
            kind.thickness_mm and f"{kind.thickness_mm:g} mm",
            kind.acquisition.kvp and f"{kind.acquisition.kvp:g} kV",
            kind.acquisition.echo_time_ms and f"TE {kind.acquisition.echo_time_ms:g} ms",
        )
        for kind in (fullest(stack.frames) for stack in stacks)
    ]
    telling = [len(set(values)) > 1 for values in zip(*traits, strict=True)]
    names = [
        [str(trait) for trait, tells in zip(own, telling, strict=True) if tells and trait] for own in traits
    ]
    totals, seen, labels = Counter(map(tuple, names)), Counter[tuple[str, ...]](), []
    for name in map(tuple, names):
        seen[name] += 1
        labels.append(", ".join([*name, f"stack {seen[name]}"] if totals[name] > 1 or not name else name))
    return labels
