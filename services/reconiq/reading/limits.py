"""How large an input may be. Each limit is checked against headers, before anything is allocated."""

from dataclasses import dataclass

from reconiq.errors import InvalidInput, LimitExceeded

MIB = 2**20


@dataclass(frozen=True)
class Limits:
    """The largest input that the reader accepts. The defaults are our own choice, and come from no standard."""

    matrix: int = 4096  # rows or columns
    slices: int = 20_000  # in one volume, or frames in one file
    stacks: int = 2_000  # under one series UID, or in one 4D file
    header_bytes: int = 128 * MIB
    sequence_depth: int = 32
    resliced_bytes: int = (
        2048 * MIB
    )  # of a volume stored across its slices, which is turned in a temporary file
    zip_depth: int = 3
    zip_members: int = 500_000
    expansion_ratio: int = 100  # unpacked size over packed size; real scans compress by 2 to 10
    expansion_floor_bytes: int = 512 * MIB  # allowed at any ratio, since noiseless phantoms compress far more
    images: int = 250_000  # in one DICOM series, such as 3,400 volumes of 72 slices
    settings: int = 25_000  # images among those that differ in more than their position, time and exposure
    count_together: bool = False  # whether those two limits hold for all the series of one `read` together

    def check_shape(self, slices: int, rows: int, columns: int) -> None:
        if min(slices, rows, columns) < 1:
            raise InvalidInput(f"the image is empty: {slices} slices of {rows} × {columns} pixels")
        if max(rows, columns) > self.matrix:
            raise LimitExceeded(f"a {rows} × {columns} matrix is over the limit of {self.matrix} a side")
        if slices > self.slices:
            raise LimitExceeded(f"{slices} slices are over the limit of {self.slices}")

    def check_stacks(self, count: int) -> None:
        if count > self.stacks:
            raise LimitExceeded(f"the series holds more than the limit of {self.stacks} stacks")

    def check_resliced(self, size_bytes: int) -> None:
        if size_bytes > self.resliced_bytes:
            raise LimitExceeded(
                f"a volume stored across its slices is over the limit of {self.resliced_bytes // MIB} MiB"
            )

    def expanded_bytes(self, packed_bytes: int) -> int:
        """The most that compressed data of this size may grow to."""
        return max(self.expansion_floor_bytes, self.expansion_ratio * packed_bytes)

    def check_expansion(self, packed_bytes: int, expanded_bytes: int) -> None:
        if expanded_bytes > (limit := self.expanded_bytes(packed_bytes)):
            raise LimitExceeded(
                f"it would expand to {expanded_bytes // MIB} MiB, over the limit of {limit // MIB} MiB "
                "for its size; unpack it first"
            )


DEFAULT_LIMITS = Limits()
