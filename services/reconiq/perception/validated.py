"""Flags for scans unlike any that people rated: CT of the head and abdomen, and T1-weighted MR of the head."""

import re

from reconiq.acquisition.sequences import is_t1_weighted
from reconiq.report import Anatomy
from reconiq.volume import Acquisition, Modality, Plane, Units, Volume

_HEAD_NAMES = re.compile(r"head|brain|skull", re.IGNORECASE)


def validation_warnings(volume: Volume, anatomy: Anatomy) -> list[str]:
    if volume.modality is Modality.CT:
        rated, doubts = "axial CT of the head and abdomen", _ct_doubts(volume, anatomy)
    else:
        rated, doubts = "T1-weighted MR of the head", _mr_doubts(volume.acquisition, anatomy)
    if not doubts:
        return []
    return [f"perceptual scores are not validated for {' or '.join(doubts)}: people rated only {rated}"]


def names_the_head(acquisition: Acquisition) -> bool:
    """Whether the stated body part is the head or, if none is stated, the series is named after it."""
    names = f"{acquisition.description} {acquisition.protocol} {acquisition.sequence}"
    return bool(_HEAD_NAMES.search(acquisition.body_part or names))


def _ct_doubts(volume: Volume, anatomy: Anatomy) -> list[str]:
    if volume.plane not in (Plane.AXIAL, Plane.UNKNOWN):
        return [f"{volume.plane} slices"]
    if anatomy is Anatomy.UNKNOWN:
        return ["an unknown window or anatomy" if volume.units is Units.DISPLAY else "unknown anatomy"]
    return {Anatomy.CHEST: ["the chest"], Anatomy.PHANTOM: ["a phantom"]}.get(anatomy, [])


def _mr_doubts(acquisition: Acquisition, anatomy: Anatomy) -> list[str]:
    if (
        anatomy is Anatomy.PHANTOM
    ):  # A phantom is usually scanned with the head's protocol, and under its name.
        return ["a phantom"]
    doubts = []
    if not names_the_head(acquisition):
        doubts.append("this anatomy" if acquisition.body_part else "unknown anatomy")
    if not is_t1_weighted(acquisition):
        doubts.append("this sequence" if acquisition.echo_time_ms else "an unknown sequence")
    return doubts
