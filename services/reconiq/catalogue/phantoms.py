"""The entries of the catalogue that only a CT phantom has."""

from reconiq.catalogue.types import HOUNSFIELD, PER_MILLIMETRE, Better, Definition, DriftScale, Method, Range
from reconiq.volume import Modality


def _on_a_phantom(function: str, needs: str) -> dict[Modality, Method]:
    place = f"reconiq.measures.phantom.{function}"
    return {Modality.CT: Method(place, 1, "detectability", needs, phantoms_only=True)}


CT_PHANTOM_ENTRIES = [
    Definition(
        "water_hu",
        "Water",
        "CT number at the centre of a phantom's uniform module",
        _on_a_phantom("water:water_hu", "a uniform module of water, or of a solid like it"),
        unit=HOUNSFIELD,
        digits=1,
        drift=DriftScale("the CT number of water", logarithmic=False, least_sd=0.7, unit="HU"),
        in_brief=False,
        physical_range=Range(-200, 200),
    ),
    Definition(
        "uniformity_hu",
        "CT uniformity",
        "Largest difference between the edge of a uniform module and its centre",
        _on_a_phantom("water:uniformity_hu", "a uniform module whose edge is in view"),
        unit=HOUNSFIELD,
        digits=1,
        better=Better.LOWER,
        drift=DriftScale("the difference from centre to edge", logarithmic=False, least_sd=0.7, unit="HU"),
        in_brief=False,
        physical_range=Range(0, 500),
    ),
    Definition(
        "nps_peak_per_mm",
        "Noise peak frequency",
        "Frequency at which the noise spectrum is highest",
        _on_a_phantom("ct_noise:nps_peak_per_mm", "plain material, and a spectrum with a peak"),
        unit=PER_MILLIMETRE,
        in_brief=False,
        physical_range=Range(0.01, 10),
    ),
    Definition(
        "nps_mean_per_mm",
        "Noise mean frequency",
        "Mean frequency of the noise spectrum, which is low for a blotchy texture",
        _on_a_phantom("ct_noise:nps_mean_per_mm", "plain material"),
        unit=PER_MILLIMETRE,
        drift=DriftScale("the noise's mean frequency", logarithmic=True, least_sd=0.02),
        in_brief=False,
        physical_range=Range(0.01, 10),
    ),
]
