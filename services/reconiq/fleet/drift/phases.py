"""The contrast phase that a series is charted under."""

from reconiq.scoring.dose_advice import contrast_phase, phases_named
from reconiq.volume import Acquisition

UNNAMED = ("no agent stated", "agent stated")
"""For an exam of several phases whose series do not say which they are.

Some scanners state the agent on every series of an exam, or on none. So these claim no phase, and
their charts follow each exam's first pass, which is the same phase every time.
"""


def phase_of(acquisition: Acquisition) -> str:
    if phase := contrast_phase(acquisition):
        return phase
    named = phases_named(acquisition.description) or phases_named(acquisition.protocol)
    return UNNAMED[bool(acquisition.contrast_agent)] if len(named) > 1 else "enhanced"
