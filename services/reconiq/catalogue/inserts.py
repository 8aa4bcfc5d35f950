"""The entries of the catalogue for the inserts, wires and beads of CT phantoms."""

from reconiq.catalogue.types import HOUNSFIELD, PER_MILLIMETRE, Better, Definition, DriftScale, Method, Range
from reconiq.volume import Modality

_MATERIALS = {
    "air": "air",
    "pmp": "PMP",
    "polyethylene": "polyethylene",
    "polystyrene": "polystyrene",
    "water": "water",
    "acrylic": "acrylic",
    "delrin": "Delrin",
    "bone": "bone",
    "teflon": "Teflon",
}
UNNAMED_INSERTS = 8  # Inserts of unknown material are numbered by rising CT number, up to this many.
_INSERTS = {name: f"{words} insert" for name, words in _MATERIALS.items()} | {
    f"other_{number}": f"unnamed insert {number}" for number in range(1, UNNAMED_INSERTS + 1)
}


def _method(function: str, needs: str, *arguments: str) -> dict[Modality, Method]:
    place = f"reconiq.measures.phantom.{function}"
    return {
        Modality.CT: Method(
            place, 1, "detectability", needs, phantoms_only=True, if_present=True, arguments=arguments
        )
    }


def _frequency(
    name: str, label: str, meaning: str, methods: dict[Modality, Method], noun: str, *, is_insert: bool
) -> Definition:
    return Definition(
        name,
        label,
        meaning,
        methods,
        unit=PER_MILLIMETRE,
        better=Better.HIGHER,
        drift=DriftScale(noun, logarithmic=True, least_sd=0.04),
        physical_range=Range(0.02, 10),
        in_brief=False,
        is_insert=is_insert,
    )


def _capitalised(words: str) -> str:
    return words[0].upper() + words[1:]


INSERT_ENTRIES = [
    _frequency(
        "f10_per_mm",
        "Resolution f10",
        "Frequency at which the MTF falls to a tenth",
        _method("resolution_findings:f10_per_mm", "a phantom with a wire, a bead or a strong insert"),
        "limiting resolution",
        is_insert=False,
    ),
    *(
        Definition(
            f"insert_{name}_hu",
            _capitalised(words),
            f"CT number of a phantom's {words}",
            _method("insert_findings:insert_hu", "a phantom with this insert", name),
            unit=HOUNSFIELD,
            digits=1,
            drift=DriftScale(f"the {words}", logarithmic=False, least_sd=2, unit="HU"),
            in_brief=False,
            is_insert=True,
        )
        for name, words in _INSERTS.items()
    ),
    *(
        _frequency(
            f"insert_{name}_f50_per_mm",
            f"{_capitalised(words)} f50",
            f"Frequency at which the transfer function of a phantom's {words} falls to half",
            _method("insert_findings:insert_f50_per_mm", "a phantom with this insert", name),
            f"resolution at the {words}",
            is_insert=True,
        )
        for name, words in _INSERTS.items()
        if name != "water"
    ),
]
