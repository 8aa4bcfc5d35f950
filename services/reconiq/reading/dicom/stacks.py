"""Split the frames of one series into stacks, and order each by position."""

import hashlib
import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, TypeVar

import numpy as np

from reconiq.errors import InvalidInput
from reconiq.reading.dicom.acquisition import moment
from reconiq.reading.dicom.frames import Frame, Kind
from reconiq.reading.dicom.positions import positions_of
from reconiq.reading.limits import Limits
from reconiq.volume import Plane

_SAME_PLACE_MM = 0.02
_PAUSE_S = 4  # longer than a rotation, and shorter than the table needs to return for another phase
_MOST_PHASES = 4  # as in a liver study: unenhanced, arterial, venous and delayed. More make a time series.
_T = TypeVar("_T")


@dataclass
class Stack:
    frames: list[Frame]
    positions_mm: list[float] | None
    warnings: list[str] = field(default_factory=list)
    lost_slices: int = 0  # this stack's share of the series' damaged files, in slices
    passed_over: int = 0  # the slices of the other volumes, if this stack stands for a time series


def grouped(items: Iterable[_T], key: Callable[[_T], Hashable]) -> dict[Any, list[_T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def stacks_of(frames: list[Frame], limits: Limits, *, every_repeat: bool = False) -> list[Stack]:
    """Split a series' frames into stacks, in an order that does not depend on the order of the files.

    A time series gives one stack, unless `every_repeat` is set.
    """
    frames = sorted(frames, key=lambda frame: (frame.number, frame.index, frame.point_mm or (), frame.uid))
    groups = map(_by_position, _alike(frames, limits))
    stacks = [stack for group in groups for stack in (group if every_repeat else _without_repeats(group))]
    limits.check_stacks(len(stacks))
    return stacks


def _without_repeats(passes: list[Stack]) -> list[Stack]:
    """Let the first whole volume stand for a time series, such as fMRI, cine, diffusion or perfusion.

    The first is the one that means the same in every exam: it comes before the contrast or the diffusion
    weighting. A much longer pass, such as the scan that follows bolus tracking, is no part of the time series.
    """
    if len(passes) <= _MOST_PHASES:
        return passes
    usual = statistics.median_high(len(stack.frames) for stack in passes)
    by_length = grouped(passes, lambda stack: len(stack.frames) > 1.25 * usual)
    repeats, longer = by_length[False], by_length[True]
    if len(repeats) <= _MOST_PHASES:
        return passes
    first = next(stack for stack in repeats if len(stack.frames) >= usual)
    warning = f"a time series of {len(repeats)} volumes, of which only the first whole one is scored"
    others = sum(len(stack.frames) for stack in repeats if stack is not first)
    return [
        replace(first, warnings=[*first.warnings, warning], passed_over=others),
        *_without_repeats(longer),
    ]


def _traits(kind: Kind, shape: tuple[int, int]) -> tuple[Any, ...]:
    made, pose = kind.acquisition, kind.pose
    return (
        kind.modality,
        pose.pair(*shape),
        None if pose.plane is Plane.UNKNOWN else pose.normal,
        kind.pixel_mm and pose.pair(*kind.pixel_mm),
        kind.thickness_mm,
        made.kernel,
        made.strength,
        made.kvp,
        made.image_type or None,
        made.echo_time_ms,
        made.inversion_time_ms,
        kind.tags.number("EchoNumbers"),
        kind.tags.number("MonoenergeticEnergyEquivalent"),
    )


def _agree(ours: Any, theirs: Any) -> bool:
    """Whether two traits are equal, allowing for rounding. A blank one agrees with anything."""
    if ours == theirs or ours is None or theirs is None:
        return True
    if isinstance(ours, tuple):
        return len(ours) == len(theirs) and all(map(_agree, ours, theirs))
    return isinstance(ours, float) and math.isclose(ours, theirs, rel_tol=0.002, abs_tol=0.002)


def _alike(frames: list[Frame], limits: Limits) -> list[list[Frame]]:
    """Groups of one geometry, reconstruction and contrast."""
    groups: dict[tuple[Any, ...], list[Frame]] = {}
    by_traits: dict[tuple[Any, ...], list[Frame]] = defaultdict(list)
    for (kind, shape), members in grouped(frames, lambda frame: (frame.kind, frame.shape)).items():
        by_traits[_traits(kind, shape)] += members
    for traits in sorted(
        by_traits, key=lambda traits: traits.count(None)
    ):  # groups start from the fullest headers
        home = next((known for known in groups if _agree(known, traits)), traits)
        groups.setdefault(home, []).extend(by_traits[traits])
        limits.check_stacks(len(groups))
    return list(groups.values())


def _by_position(frames: list[Frame]) -> list[Stack]:
    placed, positions = positions_of(frames)
    if not placed:
        ordered = sorted(_without_copies(frames), key=lambda frame: (frame.number, frame.index))
        warning = "no slice positions are stated, so the slices are in the order of their numbers"
        return [Stack(ordered, None, [warning] if len(ordered) > 1 else [])]

    order = np.argsort(positions, kind="stable")
    places = np.concatenate([[0], np.cumsum(np.diff(positions[order]) > _SAME_PLACE_MM)])
    position_of = dict(zip(placed, positions.tolist(), strict=True))
    place_of = {placed[index]: place for index, place in zip(order.tolist(), places.tolist(), strict=True)}
    unique = [frame for here in grouped(place_of, place_of.get).values() for frame in _without_copies(here)]
    stacks = []
    for layer in _passes(unique, place_of):
        for members, repeats in _one_for_each_place(layer, place_of):
            warnings = [f"{repeats} slices that repeat another's position were left out"] * bool(repeats)
            warnings += [f"{len(frames) - len(placed)} slices without a position were left out"] * (
                len(placed) < len(frames)
            )
            stacks.append(Stack(members, [position_of[frame] for frame in members], warnings))
    return stacks


def _without_copies(frames: list[Frame]) -> list[Frame]:
    """Drop frames that were exported twice, under the same UID or a new one.

    Of copies under one UID, the file that was written last is kept, since it may correct the others.
    """
    if len(frames) == 1:
        return frames
    kept = []
    for twins in grouped(frames, lambda frame: (frame.phase, frame.times, frame.corner)).values():
        files = grouped(
            twins, lambda frame: (frame.uid or id(frame), frame.number, frame.index, frame.pixels.blob.size)
        )
        twins = [max(copies, key=lambda frame: frame.pixels.blob.modified_ns) for copies in files.values()]
        if len(twins) > 1:
            by_pixels = grouped(twins, _fingerprint)
            damaged = by_pixels.pop(None, [])
            twins = [copies[0] for copies in by_pixels.values()] or damaged[:1]
        kept += twins
    return kept


def _fingerprint(frame: Frame) -> bytes | None:
    try:
        return hashlib.sha256(frame.stored().tobytes()).digest()
    except InvalidInput:
        return None


def _passes(frames: list[Frame], place_of: dict[Frame, int]) -> list[list[Frame]]:
    """Sort acquisitions and phases into passes over the patient.

    An acquisition goes into the first pass after every earlier one that covers any of its positions. So the
    steps of one axial scan, though numbered as many acquisitions, share a pass, and a second contrast
    phase starts another.
    """
    depths = np.zeros(max(place_of.values()) + 1, int)
    passes: dict[int, list[Frame]] = defaultdict(list)
    bursts = _bursts(frames) if frames[0].kind.modality == "CT" else {}
    acquisitions = grouped(frames, lambda frame: (bursts.get(frame.times, 0), frame.phase))
    for _, members in sorted(acquisitions.items()):
        places = sorted({place_of[frame] for frame in members})
        covered: slice | list[int] = places
        if members[0].kind.modality == "CT" and len(places) > 2:
            # Only MR interleaves the acquisitions of one stack, though CT's steps may overlap a little.
            margin = max(1, len(places) // 8)
            covered = slice(places[margin - 1] + 1, places[-margin])
        depth = int(depths[covered].max())
        depths[covered] = depths[places] = depth + 1
        passes[depth] += members
    return [passes[depth] for depth in sorted(passes)]


def _bursts(frames: list[Frame]) -> dict[tuple[bytes, ...], int]:
    """For each acquisition time, count the pauses longer than `_PAUSE_S` that came before it."""
    examples = {frame.times: frame for frame in frames}
    stated = {times: moment(frame.time_tags(), "Acquisition") for times, frame in examples.items()}
    moments = sorted((datetime.fromisoformat(text), times) for times, text in stated.items() if text)
    pauses = ((late[0] - early[0]).total_seconds() > _PAUSE_S for early, late in itertools.pairwise(moments))
    return dict(zip((times for _, times in moments), itertools.accumulate(pauses, initial=0), strict=False))


def _one_for_each_place(frames: list[Frame], place_of: dict[Frame, int]) -> list[tuple[list[Frame], int]]:
    """Stacks without repeats, in order of place, each with the number of stray repeats dropped from it."""
    piles = [
        sorted(pile, key=lambda frame: (frame.phase, frame.times, frame.number, frame.index))
        for _, pile in sorted(grouped(frames, place_of.get).items())
    ]
    layers = grouped(itertools.chain.from_iterable(map(enumerate, piles)), lambda entry: entry[0])
    first, *others = ([frame for _, frame in layer] for layer in layers.values())
    strays = sum(len(layer) for layer in others if 3 * len(layer) <= len(first))
    return [(first, strays), *((layer, 0) for layer in others if 3 * len(layer) > len(first))]
