"""The registry of model families. Each family is a service that can run, and scale, apart from the others.

The measures that a family takes are those that name it in `reconiq.catalogue`. The roles of `reconiq serve`,
the client's addresses and the settings follow from `REGISTRY`. After changing it, run
`python deploy/generate.py` to bring the Helm chart and the Compose stack up to date.

Classes are named as "module:name", so that a process imports only the families that it runs.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from reconiq.errors import InvalidBundle


class OwnService(NamedTuple):
    """The `name` of a service in protos/reconiq/v1/services.proto, and the class that implements it."""

    name: str
    servicer: str


@dataclass(frozen=True)
class Family:
    """One model family.

    name: also its role, its keyword in `Client`, its setting under `scoring` and its Kubernetes service.
    bundles: for each model bundle that it needs, the class that loads it from the `Bundle` and the device.
    service: only for a family that has calls beyond those of `ScoringService`.
    uses_reference: False if none of its measures reads the reference, which spares its server that upload.
    """

    name: str
    bundles: Mapping[str, str]
    service: OwnService | None = None
    uses_reference: bool = True

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9]*", self.name):
            raise ValueError(f"a family's name is one word of small letters and digits, unlike {self.name!r}")


# Add a new family at the end: its place in this list decides its default ports in Helm and Compose.
REGISTRY = [
    Family(
        "detectability",
        {"detectability": "reconiq.scoring.observer:LearnedObserver"},
        OwnService("DetectabilityService", "reconiq.rpc.detectability:DetectabilityServicer"),
    ),
    Family(
        "perceptual",
        dict.fromkeys(("perceptual-ct", "perceptual-mr"), "reconiq.perception.model:PerceptualModel"),
        OwnService("PerceptualService", "reconiq.rpc.perceptual:PerceptualServicer"),
    ),
]

FAMILIES = {family.name: family for family in REGISTRY}


def bundle_names() -> list[str]:
    return [name for family in FAMILIES.values() for name in family.bundles]


def family_of(bundle_name: str) -> Family:
    for family in FAMILIES.values():
        if bundle_name in family.bundles:
            return family
    known = ", ".join(bundle_names())
    raise InvalidBundle(f"no service uses a bundle named {bundle_name!r}; the names are {known}")
