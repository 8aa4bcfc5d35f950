"""A DICOM object on its way from the network to whatever takes it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

LONGEST_UID = 128  # characters: twice the 64 of DICOM PS3.5 section 9.1, which some anonymisers overrun


@dataclass(frozen=True)
class Delivery:
    """One object as it arrives. `content` gives a whole Part 10 file in pieces, and can be read only once."""

    sender: str  # the calling AE title
    sop_class_uid: str
    sop_instance_uid: str
    content: Iterator[bytes]


Sink = Callable[[Delivery], None]
"""Takes a delivery. The sender is told of success when it returns; it refuses by raising a `ReconiqError`."""
