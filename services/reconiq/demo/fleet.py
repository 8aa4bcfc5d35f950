"""The demo's fleet: three CT and two MR scanners over the past few days.

One CT scanner drifts after an upgrade, and another begins to give more dose for the same images. The third has a
protocol that always gives too much, and two exams that go wrong. The spine coil of one MR scanner fails.

Every number here is invented for the demonstration.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import numpy as np

from reconiq.demo.head import head_volume
from reconiq.demo.spine import spine_volume
from reconiq.synthetic.chest import chest_volume
from reconiq.volume import Acquisition, Modality, Volume

_PERIOD = timedelta(days=6)
_SLICES = 2
_PIXELS = 384
_FAILED_COIL_NOISE = 1.5  # times the usual
_MODULATION = 0.6  # the share of the effect of a patient's size on noise that tube-current modulation cancels


@dataclass(frozen=True)
class Scanner:
    """A simulated scanner, whose `exams` are spread over the demo's period.

    dose: relative to the fleet's usual dose. Noise goes as its inverse square root, in MR as well as CT.
    upgraded_at: the number of the first exam after a software upgrade, which changes the dose to `upgraded_dose`.
    wasteful_at: the number of the first exam that is given `waste` times the dose, with no gain in its images.
    mishaps: for some exams, by number, how many times the scanner's usual dose they are given.
    coil: the MR coil of these exams. A scanner with two coils has an entry for each.
    failed_at: the number of the first exam in which that coil is faulty.
    """

    name: str
    modality: Modality
    exams: int
    dose: float = 1.0
    upgraded_at: int | None = None
    upgraded_dose: float = 1.0
    coil: str | None = None
    failed_at: int | None = None
    protocol: str = "Chest routine"
    wasteful_at: int | None = None
    waste: float = 1.0
    mishaps: Mapping[int, float] = field(default_factory=dict)

    def scans(self, end: datetime) -> Iterator[Volume]:
        rng = np.random.default_rng(list(f"{self.name}{self.coil or ''}".encode()))
        for exam in range(self.exams):
            upgraded = self.upgraded_at is not None and exam >= self.upgraded_at
            at = end - _PERIOD * (1 - (exam + rng.uniform(0.5, 1)) / self.exams)
            dose = self.upgraded_dose if upgraded else self.dose
            made = Acquisition(
                manufacturer="Example",
                model=f"Simulated {self.modality}",
                station=self.name,
                software="5.0" if upgraded else "4.2",
                acquired_at=at.isoformat(timespec="seconds"),
            )
            if self.modality is Modality.CT:
                mishap = self.mishaps.get(exam, 1)
                wasted = self.waste if self.wasteful_at is not None and exam >= self.wasteful_at else 1
                # The CTDIvol in the headers ignores the upgrade, so that only the pixels show that drift.
                yield self._chest(rng, dose * mishap, self.dose * mishap * wasted, made)
            else:
                yield self._mr(rng, dose, made, failed=self.failed_at is not None and exam >= self.failed_at)

    def _chest(self, rng: np.random.Generator, dose: float, stated: float, made: Acquisition) -> Volume:
        width_mm = float(np.clip(rng.normal(335, 22), 290, 385))
        stated_mgy = 7 * stated * np.exp(0.008 * (width_mm - 335))
        made = replace(
            made,
            protocol=self.protocol,
            description="Chest 2.5 mm",
            kernel="standard",
            algorithm="FILTER_BACK_PROJ",
            kvp=120.0,
            ctdivol_mgy=round(float(stated_mgy), 2),
            ctdi_phantom_cm=32,
        )
        return chest_volume(
            slices=_SLICES,
            pixels=_PIXELS,
            width_mm=width_mm,
            dose=dose,
            modulation=_MODULATION,
            seed=int(rng.integers(2**31)),
            acquisition=made,
        )

    def _mr(self, rng: np.random.Generator, dose: float, made: Acquisition, *, failed: bool) -> Volume:
        made = replace(
            made,
            coil=self.coil,
            acceleration=2.0,
            description="T1 axial",
            sequence="gradient echo",
            field_strength_t=3.0 if dose > 1 else 1.5,
            echo_time_ms=3.0,
            repetition_time_ms=250.0,
        )
        noise = 0.03 * rng.lognormal(0, 0.05) / np.sqrt(dose)
        noise *= _FAILED_COIL_NOISE if failed else 1
        seed = int(rng.integers(2**31))
        if self.coil != "Spine":
            made = replace(made, protocol="Brain routine")
            return head_volume(slices=_SLICES, noise=noise, seed=seed, acquisition=made)
        # The field of view is fitted to each patient, and a larger voxel has less noise for its signal.
        pixel_mm = round(rng.uniform(1.3, 1.4), 2)
        made = replace(made, protocol="Lumbar spine", body_part="LSPINE")
        return spine_volume(
            slices=_SLICES, noise=noise / pixel_mm**2, pixel_mm=pixel_mm, seed=seed, acquisition=made
        )


FLEET = (
    Scanner("CT Emergency", Modality.CT, 46, upgraded_at=32, upgraded_dose=0.55),
    Scanner("CT Main", Modality.CT, 30, wasteful_at=24, waste=1.6),
    Scanner(
        "CT Outpatients", Modality.CT, 28, dose=1.8, protocol="Chest follow-up", mishaps={22: 0.5, 25: 8}
    ),
    Scanner("MR 1.5 T", Modality.MR, 30, coil="Head/Neck"),
    Scanner("MR 1.5 T", Modality.MR, 32, coil="Spine", failed_at=22),
    Scanner("MR 3 T", Modality.MR, 22, dose=3.0, coil="Head/Neck"),
)
