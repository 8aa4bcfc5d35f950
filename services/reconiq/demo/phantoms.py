"""The demo's water phantom scans. One scanner passes, one has lost its calibration, and one is overdue."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from reconiq.synthetic.phantom import WATER, phantom_volume
from reconiq.volume import Acquisition, Volume


@dataclass(frozen=True)
class WaterScans:
    """A CT scanner's daily scans, in which water reads `water_hu`. The last was `days_ago`."""

    name: str
    water_hu: tuple[float, ...]
    days_ago: int = 0

    @property
    def exams(self) -> int:
        return len(self.water_hu)

    def scans(self, end: datetime) -> Iterator[Volume]:
        for number, water_hu in enumerate(self.water_hu, 1):
            at = end - timedelta(days=self.days_ago + self.exams - number, hours=1)
            made = Acquisition(
                manufacturer="Example",
                model="Simulated CT",
                station=self.name,
                protocol="Daily QA",
                description="Water phantom",
                kernel="standard",
                kvp=120.0,
                acquired_at=at.isoformat(timespec="seconds"),
            )
            seed = number + sum(self.name.encode())
            yield phantom_volume([WATER] * 2, water_hu=water_hu, seed=seed, acquisition=made)


WATER_SCANS = (
    WaterScans("CT Main", (0.8, -0.5, 1.2, 0.3)),
    WaterScans("CT Outpatients", (1.0, 2.5, 9.5, 11.0)),
    WaterScans("CT Emergency", (-1.0,), days_ago=5),
)
INTERVAL_DAYS = 3  # daily scans, allowing for a weekend
