"""How often a 95% interval holds the long-run value, over rescans of one subject."""

from dataclasses import dataclass

import numpy as np

from reconiq.report import Report


@dataclass(frozen=True)
class Coverage:
    """`scatter` is 1.96 standard deviations over the rescans: what `half_width` should come to."""

    measured: int
    long_run: float
    covered: float
    half_width: float
    scatter: float


def coverage(reports: list[Report]) -> dict[str, Coverage]:
    found = {}
    for name in dict.fromkeys(name for report in reports for name in report.measures):
        measures = [report.measures[name] for report in reports if name in report.measures]
        value, low, high = np.array([(each.value, each.low, each.high) for each in measures]).T
        if len(value) > 1:
            long_run = float(value.mean())
            found[name] = Coverage(
                len(value),
                long_run,
                float(np.mean((low <= long_run) & (long_run <= high))),
                float(np.mean(high - low) / 2),
                1.96 * float(value.std(ddof=1)),
            )
    return found
