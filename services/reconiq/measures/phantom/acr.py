"""The sizes and limits of the American College of Radiology's large MRI phantom."""

import math

from reconiq.report import Outcome, Verdict

DIAMETER_MM = 190
SLICE_7_FROM_SLICE_4_MM = 30  # The ACR's series has eleven slices, 10 mm apart.
LARGE_REGION_RADIUS_MM = math.sqrt(20_000 / math.pi)  # The large region covers 200 cm².
SMALL_REGION_RADIUS_MM = math.sqrt(100 / math.pi)  # The brightest and darkest regions cover 1 cm² each.

_NAME = "ACR large phantom"
OTHER_PHANTOM = Verdict.not_assessed(f"limits are known only for the series of the {_NAME}")
PARTLY_SEEN = Verdict.not_assessed("the ACR's test needs background on all four sides of the phantom")


def ghosting_verdict(percent: float, regions: int) -> Verdict:
    """A ghost that is seen in fewer than the ACR's four regions still fails, but only all four can give a pass."""
    verdict = Verdict.against(percent, _NAME, most=2.5)
    if regions < 4 and verdict.outcome is Outcome.PASS:
        return PARTLY_SEEN
    return verdict


def uniformity_verdict(percent: float, field_strength_t: float | None) -> Verdict:
    """The limit depends on the field. Some 3 T magnets state their true field, which is 2.89 T."""
    if not field_strength_t:
        return Verdict.not_assessed("the ACR's limit depends on the field strength, which is not stated")
    if field_strength_t < 2.8:
        return Verdict.against(percent, f"{_NAME} under 3 T", least=87.5)
    if field_strength_t < 3.2:
        return Verdict.against(percent, f"{_NAME} at 3 T", least=82)
    return Verdict.not_assessed("the ACR gives no limit above 3 T")
