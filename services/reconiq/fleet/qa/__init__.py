"""Quality assurance on phantoms: which series are phantoms, their tolerances, and the alerts that they raise."""
