"""What every model observer can do."""

from typing import Protocol, Self

from reconiq.volume import FloatArray


class Observer(Protocol):
    """Learns from labelled patches, then rates others. Patches are (patch, row, column)."""

    def fit(self, present: FloatArray, absent: FloatArray) -> Self:
        """Learn from these patches, forgetting any earlier ones."""
        ...

    def decide(self, patches: FloatArray) -> FloatArray:
        """One value a patch: the higher, the likelier that it holds the signal."""
        ...
