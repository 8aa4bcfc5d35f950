"""Keeping CT numbers from different X-ray energies on traces of their own.

Fat reads about 20 HU lower at 80 kV than at 120 kV, and many scanners choose the voltage for each patient.
"""

from typing import Any

from reconiq.volume import Acquisition

_DEPENDS_ON_ENERGY = {"fat_hu"}


def by_energy(entry: dict[str, Any], acquisition: Acquisition) -> dict[str, Any]:
    """An entry on a trace, with the energy in its version if its measure depends on that."""
    energy = acquisition.spectral or (acquisition.kvp and f"{acquisition.kvp:.0f} kV")
    if entry["measure"] not in _DEPENDS_ON_ENERGY or not energy:
        return entry
    return entry | {"version": f"{entry['version']}, at {energy}"}
