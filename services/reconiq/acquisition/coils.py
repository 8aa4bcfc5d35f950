"""The receive coil of an MR series, under a name that stays the same from one patient to the next."""

import re

from reconiq.acquisition.attributes import Attributes

_HEAD, _SPINE = "Head/Neck", "Spine"
# Siemens' and United Imaging's labels for groups of elements. Any other label is kept as it is.
_LABELS = {
    **dict.fromkeys(("HE", "HEA", "HEP", "HEL", "HER", "HC", "HL", "HU", "NE", "NC"), _HEAD),
    "SP": _SPINE,
    "BO": "Body array",
    "BC": "Body",
}


def coil_of(tags: Attributes) -> str | None:
    """The coil's stated name or, where a scanner lists only the elements in use, the coil that they belong to."""
    return tags.text("ReceiveCoilName") or _owner(elements_of(tags))


def elements_of(tags: Attributes) -> str | None:
    """The elements that were switched on, as the console shows them, such as "HE1-4;NE1,2"."""
    keywords = ("SiemensCoilString", "SiemensXaCoilString", "UnitedImagingCoilString")
    return next(filter(None, map(tags.text, keywords)), None)


def _owner(elements: str | None) -> str | None:
    """The scanner picks elements for each patient, so their numbers are dropped.

    The spine coil lies in the table and joins in wherever it is near, so it is named only when it works alone.
    """
    groups = re.sub(r"^[A-Z]:", "", (elements or "").upper()).split(";")
    labels = filter(None, (re.sub(r"(?<=[A-Z])[\d ,-]+$", "", group.strip()) for group in groups))
    coils = {_LABELS.get(label, label) for label in labels}
    return "+".join(sorted(coils - {_SPINE} or coils)) or None


def coil_title(coil: str) -> str:
    """A coil in a sentence, such as "Spine coil"."""
    return coil if "coil" in coil.casefold() else f"{coil} coil"
