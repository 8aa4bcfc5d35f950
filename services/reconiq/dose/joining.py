"""Finding the irradiation events that a stack of images came from."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from reconiq.dose.events import Event, EventKind

# These are our own choice.
_AGREEMENT = 0.1  # The mean CTDIvol of a scan's slices is within this share of its event's.
_LEAST_COVERED_SHARE = 0.5  # A stack that reaches this share of a scan's length is no bolus tracking.
_ONE_SCAN = timedelta(seconds=20)  # Reconstructions of one scan begin within this time of each other.
_CLOCK_SLACK = timedelta(minutes=2)  # A scan's images and its report may time it this differently.
_SAME_VISIT = timedelta(days=1)  # Times that lie further apart than this were altered, and say nothing.

Period = tuple[datetime, datetime]
"""From the first irradiation that a report lists until the report was written."""


@dataclass(frozen=True)
class Imaged:
    """What the headers of one stack say of the scan behind it. `length_mm` is the stretch of table that it shows."""

    event_uids: tuple[str, ...] = ()
    is_localizer: bool = False
    acquired_at: datetime | None = None
    kvp: float | None = None
    length_mm: float | None = None
    ctdivol_mgy: float | None = None
    phantom_cm: int | None = None


@dataclass(frozen=True)
class Join:
    """events: those that a stack may come from. dose: its dose by the report, or None if that is in doubt."""

    events: Sequence[Event] = ()
    dose: Event | None = None


def join(stack: Imaged, events: Sequence[Event], periods: Sequence[Period] = ()) -> Join:
    """Join by Irradiation Event UID, or else by agreeing CTDIvol, or else because there was no other scan."""
    named = [event for event in events if event.uid in stack.event_uids]
    if named:
        return Join(named, _together(named) if len(named) == len(stack.event_uids) else None)
    if stack.is_localizer:
        return Join()
    scans = [event for event in events if event.kind is not EventKind.LOCALIZER]
    possible = [event for event in scans if event.ctdivol_mgy and not _contradicts(stack, event)]
    if agreeing := [event for event in possible if _is_near(stack.ctdivol_mgy, event.ctdivol_mgy)]:
        # A header often repeats its event's value, which tells apart two phases of nearly the same dose.
        same = [event for event in agreeing if _is_near(stack.ctdivol_mgy, event.ctdivol_mgy, 0.002)]
        return Join(same or agreeing, _either(same or agreeing))
    if stack.event_uids or (stack.ctdivol_mgy and _is_outside(stack.acquired_at, periods)):
        return Join()  # It is of a scan that no report has listed so far.
    if any(event.kind is not EventKind.STATIONARY for event in scans) and _is_long(stack, scans):
        scans = [event for event in scans if event.kind is not EventKind.STATIONARY]
    only = _either(scans)
    return Join(scans, only) if only and only in possible else Join()


def scans_in(stacks: Iterable[Imaged]) -> list[Event]:
    """The scans that the headers show, each as its longest stack has it. In doubt, two stacks are one scan."""
    scans: list[Imaged] = []
    dosed = (stack for stack in stacks if stack.ctdivol_mgy and not stack.is_localizer)
    for stack in sorted(dosed, key=lambda stack: -(stack.length_mm or 0)):
        if all(_are_two_scans(stack, other) for other in scans):
            scans.append(stack)
    return [
        Event(None, EventKind.UNKNOWN, None, scan.kvp, scan.length_mm, scan.ctdivol_mgy, scan.phantom_cm)
        for scan in sorted(scans, key=lambda scan: scan.acquired_at or datetime.min)
    ]


def least_dlp_mgy_cm(scans: Iterable[Event]) -> float | None:
    """CTDIvol times the imaged length. A spiral runs on past its images, and not every scan is sent to the node."""
    return math.fsum((scan.ctdivol_mgy or 0) * (scan.length_mm or 0) / 10 for scan in scans) or None


def _are_two_scans(a: Imaged, b: Imaged) -> bool:
    if a.event_uids and b.event_uids:
        return set(a.event_uids).isdisjoint(b.event_uids)
    return bool(a.acquired_at and b.acquired_at and abs(a.acquired_at - b.acquired_at) > _ONE_SCAN)


def _contradicts(stack: Imaged, event: Event) -> bool:
    pairs = ((stack.kvp, event.kvp), (stack.phantom_cm, event.phantom_cm))
    return any(ours and theirs and ours != theirs for ours, theirs in pairs)


def _is_outside(moment: datetime | None, periods: Sequence[Period]) -> bool:
    if moment is None or not periods:
        return False
    return _CLOCK_SLACK < min(max(start - moment, moment - end) for start, end in periods) < _SAME_VISIT


def _is_near(a: float | None, b: float | None, share: float = _AGREEMENT) -> bool:
    return bool(a and b and math.isclose(a, b, rel_tol=share))


def _is_long(stack: Imaged, scans: Sequence[Event]) -> bool:
    longest_mm = max(event.length_mm or 0 for event in scans)
    return (stack.length_mm or 0) >= _LEAST_COVERED_SHARE * longest_mm > 0


def _either(events: Sequence[Event]) -> Event | None:
    """The first of several events, if they all gave the same dose so that it does not matter which is meant."""
    doses = {(event.ctdivol_mgy, event.phantom_cm, event.dlp_mgy_cm) for event in events}
    return events[0] if len(doses) == 1 else None


def _together(events: Sequence[Event]) -> Event | None:
    """The dose of a stack that several events made in turn, under the UID of the largest."""
    if not all(event.ctdivol_mgy for event in events):
        return None
    if len(events) == 1:
        return events[0]
    if len({event.phantom_cm for event in events}) > 1 or not all(event.dlp_mgy_cm for event in events):
        return None
    dlp_mgy_cm = math.fsum(event.dlp_mgy_cm or 0 for event in events)
    length_cm = math.fsum((event.dlp_mgy_cm or 0) / (event.ctdivol_mgy or 1) for event in events)
    largest = max(events, key=lambda event: event.dlp_mgy_cm or 0)
    return replace(largest, ctdivol_mgy=dlp_mgy_cm / length_cm, dlp_mgy_cm=dlp_mgy_cm)
