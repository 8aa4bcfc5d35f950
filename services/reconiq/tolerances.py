"""The limits that a phantom's measures are judged by."""

from dataclasses import dataclass

from reconiq.report import Verdict

NO_LIMIT = "no limit is set"


@dataclass(frozen=True)
class Limit:
    """The least and the most that a measure may be, in its unit. `basis` says whose limits they are."""

    basis: str
    least: float | None = None
    most: float | None = None

    def verdict(self, value: float) -> Verdict:
        """A limit with neither end assesses nothing."""
        if self.least is None and self.most is None:
            return Verdict.not_assessed(self.basis)
        return Verdict.against(value, self.basis, least=self.least, most=self.most)


# A limit that depends on the make of phantom, the tube voltage or the field strength is kept beside its measure.
PUBLISHED = {
    "water_hu": Limit("ACR CT accreditation", least=-7, most=7),
    "uniformity_hu": Limit("ACR CT accreditation", most=5),
}
