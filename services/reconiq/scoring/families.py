"""The two families of measures, the bundles that each needs, and the trial that a new bundle must pass."""

from collections.abc import Mapping
from dataclasses import replace

from reconiq.errors import InvalidBundle, ReconiqError
from reconiq.runtime.bundle import Bundle
from reconiq.scoring.scorer import Assessor, LocalScorer
from reconiq.volume import Modality, Units

FAMILIES = {"detectability": ("detectability",), "perceptual": ("perceptual-ct", "perceptual-mr")}


def family_of(name: str) -> str:
    for family, names in FAMILIES.items():
        if name in names:
            return family
    known = ", ".join(known for names in FAMILIES.values() for known in names)
    raise InvalidBundle(f"no service uses a bundle named {name!r}; the names are {known}")


def load_assessor(family: str, bundles: Mapping[str, Bundle], device: str = "cpu") -> Assessor:
    """Built on the given bundles, and on built-in ones for the rest. Imports only this family's code."""
    chosen = [bundles.get(name) or Bundle.default(name) for name in FAMILIES[family]]
    if family == "detectability":
        from reconiq.scoring.detectability import DetectabilityAssessor

        return DetectabilityAssessor(chosen[0], device=device)
    from reconiq.scoring.perceptual import PerceptualAssessor

    return PerceptualAssessor(chosen[0], chosen[1], device=device)


class BundledScorer(LocalScorer):
    """Every family, on the `chosen` bundles and on built-in ones for the rest."""

    def __init__(self, chosen: Mapping[str, Bundle], device: str = "cpu") -> None:
        super().__init__([load_assessor(family, chosen, device) for family in FAMILIES])
        self.chosen, self.device = chosen, device


def try_out(name: str, bundles: Mapping[str, Bundle], device: str = "cpu") -> Assessor:
    """Load the family of bundle `name`, and score a synthetic chest with it: no hash shows that it runs."""
    from reconiq.synthetic.chest import chest_volume

    chest = chest_volume(slices=4)
    if name == "perceptual-mr":
        signal = (chest.voxels() + 1000).clip(min=0)
        chest = replace(chest, slices=signal, modality=Modality.MR, units=Units.ARBITRARY)
    wanted = {"auc_ske", "auc_sks"} if name == "detectability" else {"perceptual", "perceptual_reference"}
    try:
        assessor = load_assessor(family_of(name), bundles, device)
        report = LocalScorer([assessor]).score(chest, reference=chest)
    except ReconiqError:
        raise
    except Exception as error:  # a graph may fail in any way, and the scan is synthetic
        raise InvalidBundle(f"the {name} bundle fails on a synthetic chest: {error}") from error
    if missing := sorted(wanted - set(report.measures)):
        reason = report.unmeasured.get(missing[0], "")
        raise InvalidBundle(f"the {name} bundle gives no {missing[0]} for a synthetic chest: {reason}")
    return assessor
