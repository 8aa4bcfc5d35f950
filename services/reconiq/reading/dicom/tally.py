"""A count of the images whose headers are held in memory, which no limit on one file can bound."""

from collections.abc import Hashable

from reconiq.errors import LimitExceeded
from reconiq.reading.dicom.frames import Kind
from reconiq.reading.dicom.header import Header
from reconiq.reading.dicom.series import Series
from reconiq.reading.limits import Limits


class Tally:
    def __init__(self, limits: Limits) -> None:
        self._limits, self._images = limits, 0
        self._kinds: dict[Hashable, Kind] = {}

    def add(self, header: Header, series: Series) -> None:
        """Add a file to its series, and raise `LimitExceeded` if that makes too many images."""
        limits, frames, skipped = self._limits, len(series.frames), len(series.skipped)
        series.add(header)
        self._images += len(series.frames) - frames + len(series.skipped) - skipped
        # Equal kinds are made one, because their cache forgets some in a long series.
        for frame in series.frames[frames:]:
            tags = frame.kind.tags
            frame.kind = self._kinds.setdefault((*tags, *tags.values()), frame.kind)
        whole = "upload" if limits.count_together else "series"
        if self._images > limits.images:
            raise LimitExceeded(f"the {whole} holds more than the limit of {limits.images:,} images")
        if len(self._kinds) > limits.settings:
            raise LimitExceeded(
                f"the {whole} holds more than the limit of {limits.settings:,} images that differ in their settings"
            )
