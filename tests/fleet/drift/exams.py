"""Made-up results of a scanner, with a known dependence on patient size and dose. No images are involved."""

import math
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from reconiq.fleet.drift import alerts, history, overview
from reconiq.fleet.drift.monitor import Monitor
from reconiq.fleet.drift.settings import DriftSettings
from reconiq.fleet.result import Origin, ScoredSeries, Stack
from reconiq.fleet.store import ResultStore
from reconiq.report import Anatomy, Measure, Report
from reconiq.volume import Acquisition, Plane

START = datetime(2026, 3, 1, 8)
INTERVAL = timedelta(hours=1)


@dataclass(frozen=True)
class Recipe:
    kernel: str
    thickness_mm: float
    noise_hu: float  # at 280 mm and unit dose
    f50_per_mm: float
    description: str = "Chest"


SOFT = Recipe("B30f", 5.0, 10.0, 0.33)
THIN_SOFT = Recipe("B30f", 1.0, 22.0, 0.33)
LUNG = Recipe("B70f", 1.0, 70.0, 0.6)
SHARPER = Recipe("B45f", 5.0, 15.0, 0.42)


def when(exam):
    return START + exam * INTERVAL


def series(
    exam,
    recipe=SOFT,
    *,
    dose=1.0,
    diameter_mm=None,
    slices=60,
    model="1.0.0",
    method=1,
    origin=Origin.RECEIVED,
    anatomy=Anatomy.CHEST,
    without=(),
    **tags,
):
    """The same arguments always give the same series. `tags` are fields of `Acquisition`.

    The measures named in `without` are withheld.

    Each later `method` of d′ and noise reads 30% more noise, and any other perceptual `model` scores 3 higher.
    """
    tags = {"station": "CT 1", "protocol": "Chest", "kvp": 120.0, "ctdivol_mgy": 8.0} | tags
    rng = np.random.default_rng([exam + 10**6, *tags["station"].encode()])
    diameter_mm = diameter_mm or rng.normal(280, 30)
    gain = math.exp(0.009 * (diameter_mm - 280) + rng.normal(0, 0.03)) / math.sqrt(dose) * 1.3 ** (method - 1)
    values = {
        "noise_hu": recipe.noise_hu * gain,
        "dprime": 30 / recipe.noise_hu / gain * rng.lognormal(0, 0.01),
        "f50_per_mm": recipe.f50_per_mm * rng.lognormal(0, 0.03),
        "diameter_mm": diameter_mm,
        "perceptual": rng.normal(1, 0.2) + 3 * (model != "1.0.0"),
    }
    values = {name: value for name, value in values.items() if name not in without}
    study_uid = f"2.25.{rng.integers(2**62)}"
    series_uid = f"{study_uid}.{int.from_bytes(repr(recipe).encode()) % 999_983}"
    report = Report(
        series_uid=series_uid,
        modality="CT",
        slices=slices,
        anatomy=anatomy,
        models={"perceptual-ct": model},
        methods={"dprime": method, "noise_hu": method},
        measures={name: Measure(v, v - 0.03 * abs(v), v + 0.03 * abs(v)) for name, v in values.items()},
    )
    made = Acquisition(
        kernel=recipe.kernel, description=recipe.description, acquired_at=when(exam).isoformat()
    )
    stack = Stack(report, replace(made, **tags), Plane.AXIAL, recipe.thickness_mm)
    return ScoredSeries(series_uid, [stack], slices, origin, study_uid)


class Fleet:
    """A store whose results are charted, and for which exams of any age are live."""

    def __init__(self, database, **settings):
        self.database = database
        monitor = Monitor(DriftSettings(**{"live_days": 36_500} | settings))
        self.store = ResultStore(database, followers=[monitor.follow], dose_followers=[monitor.follow_dose])

    def scan(self, exams, *recipes, **options):
        for exam in exams:
            for recipe in recipes or [SOFT]:
                self.store.save(series(exam, recipe, **options))

    def read(self, function, *arguments, **options):
        with self.database.read() as connection:
            return function(connection, *arguments, **options)

    def charts(self):
        return sorted(self.read(overview.charts), key=lambda chart: chart.id)

    def alerts(self, **options):
        return self.read(alerts.alerts, **options)

    def history(self, chart, **options):
        return self.read(history.history, chart.id, **options)
