"""The errors that reconiq raises, all derived from `ReconiqError`.

A message names the cause and, where there is one, the remedy. It never holds a path or a patient
identifier, so any transport may show it to its caller.
"""


class ReconiqError(Exception):
    """Something that the user or operator can understand and act on."""


class InvalidInput(ReconiqError):
    """An argument, file or message is malformed, or contradicts itself."""


class DamagedSlice(InvalidInput):
    """One slice's pixels cannot be decoded; the rest of its volume may be sound."""


class LimitExceeded(ReconiqError):
    """The input is past a stated limit of size, nesting or rate."""


class Unmeasurable(ReconiqError):
    """A measure cannot be taken from this scan. The message becomes its reason in the report."""


class Absent(Unmeasurable):
    """The phantom has no such module or insert among the slices that were scanned."""


class NotFound(ReconiqError):
    """The named thing does not exist."""


class InvalidBundle(ReconiqError):
    """A model bundle is incomplete, altered, or made for other inputs."""


class Unavailable(ReconiqError):
    """A service, store or device cannot be reached now; the same call may succeed later."""


class Misconfigured(ReconiqError):
    """The settings are contradictory or unsafe, so the program does not start."""
