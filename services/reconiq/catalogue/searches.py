"""The artefacts that are looked for, and the function that looks for each."""

from typing import NamedTuple

from reconiq.report import ArtefactKind
from reconiq.volume import Modality


class Search(NamedTuple):
    """How one kind of artefact is looked for in one modality, whether or not any measure can be taken.

    function: its place, as "module:name". It is given the `Scan`, and returns a `Sighting`. If it sees
        nothing it returns None, and if it cannot tell it may raise `Unmeasurable`.
    version: goes up with every change to what is seen, so that the control charts learn its usual rate again.
    """

    kind: ArtefactKind
    modality: Modality
    function: str
    family: str = "detectability"
    version: int = 1


SEARCHES: list[Search] = [
    Search(ArtefactKind.GHOST, Modality.MR, "reconiq.measures.mr.artefacts.ghost:ghost"),
    Search(ArtefactKind.ZIPPER, Modality.MR, "reconiq.measures.mr.artefacts.every_slice:zipper"),
    Search(ArtefactKind.SPIKE, Modality.MR, "reconiq.measures.mr.artefacts.every_slice:spike"),
    Search(ArtefactKind.MOTION, Modality.MR, "reconiq.measures.mr.artefacts.motion:motion"),
    Search(ArtefactKind.SHADING, Modality.MR, "reconiq.measures.mr.artefacts.shading:shading"),
    Search(ArtefactKind.RING, Modality.CT, "reconiq.measures.ct.rings.search:ring"),
]
