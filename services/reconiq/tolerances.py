"""The limits that a phantom's measures are judged by."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from reconiq.report import Report, Verdict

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


def judged(report: Report, limits: Mapping[str, Limit]) -> Report:
    """A phantom's report with a verdict for every measure, by `limits` where they name it and else as it was."""
    unassessed = Verdict.not_assessed(NO_LIMIT)
    verdicts = {
        name: limits[name].verdict(measure.value) if name in limits else report.verdicts.get(name, unassessed)
        for name, measure in report.measures.items()
    }
    return replace(report, verdicts=verdicts)
