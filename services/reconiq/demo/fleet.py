"""The demo's fleet: three CT and two MR scanners over the past few days.

One CT scanner drifts after an upgrade, and the spine coil of one MR scanner fails.

Every number here is invented for the demonstration.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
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
                yield self._chest(rng, dose, made)
            else:
                yield self._mr(rng, dose, made, failed=self.failed_at is not None and exam >= self.failed_at)

    def _chest(self, rng: np.random.Generator, dose: float, made: Acquisition) -> Volume:
        width_mm = float(np.clip(rng.normal(335, 22), 290, 385))
        # The CTDIvol in the headers ignores the upgrade, so that only the pixels show the drift.
        stated_mgy = 7 * self.dose * np.exp(0.008 * (width_mm - 335))
        made = replace(
            made,
            protocol="Chest routine",
            description="Chest 2.5 mm",
            kernel="standard",
            algorithm="FILTER_BACK_PROJ",
            kvp=120.0,
            ctdivol_mgy=round(float(stated_mgy), 2),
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
    Scanner("CT Main", Modality.CT, 28),
    Scanner("CT Outpatients", Modality.CT, 28, dose=1.6),
    Scanner("MR 1.5 T", Modality.MR, 30, coil="Head/Neck"),
    Scanner("MR 1.5 T", Modality.MR, 32, coil="Spine", failed_at=22),
    Scanner("MR 3 T", Modality.MR, 22, dose=3.0, coil="Head/Neck"),
)
