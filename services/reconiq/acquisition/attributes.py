"""The view of a DICOM header that the rules in this package work on."""

from typing import Protocol


class Attributes(Protocol):
    """Values by keyword. One that is absent, blank or malformed reads as None or ().

    The keywords, private ones included, are listed in `reconiq.reading.dicom.dictionary`.
    """

    def __contains__(self, keyword: object, /) -> bool: ...

    def code(self, keyword: str) -> str | None: ...

    def codes(self, keyword: str) -> tuple[str, ...]: ...

    def text(self, keyword: str) -> str | None: ...

    def numbers(self, keyword: str) -> tuple[float, ...]: ...

    def number(self, *keywords: str) -> float | None: ...

    def positive(self, *keywords: str) -> float | None: ...


def image_type(tags: Attributes) -> tuple[str, ...]:
    """The frame's own type in an enhanced file, or else the image's, in capitals."""
    return tags.codes("FrameType") or tags.codes("ImageType")
