"""A stack of slices with its geometry and units. The reader makes a `Volume`, and every measure takes one."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from reconiq.choices import settle_choices
from reconiq.errors import InvalidInput

Image = NDArray[np.float32]
Mask = NDArray[np.bool_]
FloatArray = NDArray[np.floating[Any]]

PADDING_HU = -3024.0
"""The value that the reader gives to CT pixels that the file marks as padding. It is far below air, at −1000 HU."""

THICKEST_SLICE_MM = 10.5  # Scanners reconstruct slices of up to 10 mm.


class Modality(StrEnum):
    CT = "CT"
    MR = "MR"


class Units(StrEnum):
    HU = "HU"
    ARBITRARY = "arbitrary"  # MR signal
    DISPLAY = "display"  # already windowed, 0 (black) to 255 (white)


class Plane(StrEnum):
    AXIAL = "axial"  # gantry tilt included
    CORONAL = "coronal"
    SAGITTAL = "sagittal"
    OBLIQUE = "oblique"
    UNKNOWN = "unknown"


def _check_length(what: str, length_mm: float) -> None:
    # The bounds are our own, and are wide enough to refuse only lengths that no scanner writes.
    if not 0.001 <= length_mm <= 1000:
        raise InvalidInput(f"{what} must be a positive length of 0.001 to 1000 mm, but it is {length_mm}")


@dataclass(frozen=True)
class Spacing:
    """The distances between the centres of neighbouring slices, rows and columns. A lone slice may have no
    `slice_mm`.
    """

    slice_mm: float | None
    row_mm: float
    column_mm: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if (name, value) != ("slice_mm", None):
                _check_length(f"the spacing's {name}", value)


@dataclass(frozen=True)
class Acquisition:
    """How a series was made, from its headers. Nothing here identifies a patient; None is "not stated"."""

    manufacturer: str | None = None
    model: str | None = None
    serial_number: str | None = None
    station: str | None = None
    institution: str | None = None
    software: str | None = None
    protocol: str | None = None
    description: str | None = None
    body_part: str | None = None
    acquired_at: str | None = None  # ISO 8601, the scanner's local time
    kernel: str | None = None
    algorithm: str | None = None  # reconstruction method, such as FILTER_BACK_PROJ or ITERATIVE
    kvp: float | None = None
    ctdivol_mgy: float | None = None  # mean over the slices
    exposure_mas: float | None = None  # mean over the slices; with or without the pitch, as the vendor has it
    # The agent is "unnamed" if only a route, a volume or the like shows that one was given.
    contrast_agent: str | None = None
    field_strength_t: float | None = None
    sequence: str | None = None
    echo_time_ms: float | None = None
    repetition_time_ms: float | None = None
    inversion_time_ms: float | None = None
    image_type: tuple[str, ...] = ()
    reformatted: bool = False
    lossy: bool = False
    burned_in_text: bool = False
    quality_control: bool = False
    strength: str | None = None  # the vendor's iterative or learned method and its level, as in "ASiR-V 50%"
    ctdi_phantom_cm: int | None = None  # diameter of the phantom that `ctdivol_mgy` refers to: 16 or 32
    effective_mas: float | None = None  # mA × rotation time / pitch, as a mean over the slices
    enteric_contrast_only: bool = False  # the agent was given by mouth or rectum, and none was injected
    spectral: str | None = None  # what was computed from two energies, as in "70 keV"
    compression_ratio: float | None = None  # of lossy images: from 16 bits a pixel, as a mean over the slices
    coil: str | None = None  # the MR receive coil, under a name that does not change between patients
    coil_elements: str | None = None  # those that were switched on, as in "HE1-4;NE1,2"
    acceleration: float | None = None  # how many times fewer lines of k-space were read; 1 is none
    acceleration_method: str | None = None  # such as "SENSE" or "compressed sensing"
    acquired_pixel_mm: float | None = None  # along the MR readout, before any interpolation
    averages: float | None = None
    pixel_bandwidth_hz: float | None = None


class SliceLabel(NamedTuple):
    """What a PACS shows for the slice with this index. None is "not stated".

    frame: counted from 1, and given only if the instance holds several frames.
    position_mm: the Slice Location, or else the position along the slice normal.
    """

    slice: int
    instance_number: int | None = None
    frame: int | None = None
    position_mm: float | None = None

    @property
    def name(self) -> str:
        """The slice for people, such as `image 10 at -112.5 mm`. Without a number it is counted from 1."""
        image = None if self.instance_number is None else f"image {self.instance_number}"
        frame = None if self.frame is None else f"frame {self.frame}"
        words = " ".join(filter(None, [image, frame]))
        place = "" if self.position_mm is None else f" at {round(self.position_mm, 2):zg} mm"
        return (words or f"slice {self.slice + 1}") + place


class Slices(Protocol):
    """A source of pixels by slice: a (slice, row, column) array, or files decoded on each access, from any thread."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> NDArray[Any]:
        """One (row, column) image in the volume's units. May raise `DamagedSlice`."""
        ...


@dataclass(frozen=True, eq=False)
class Volume:
    """Slices in geometric order, decoded on demand so that memory does not grow with their number.

    Where the file states an orientation, an axial slice is shown as a radiologist expects it
    (rows run to the patient's back, columns to their left) and slices run from feet to head.

    labels: what a PACS shows for each slice, if the volume was read from DICOM.
    lost_slices: the slices that are not in the volume at all, because their files are damaged.
    rotation_centre: the (row, column) about which a CT scanner turned, if the headers tell.
    """

    slices: Slices = field(repr=False)
    rows: int
    columns: int
    modality: Modality
    units: Units
    spacing: Spacing | None = None
    thickness_mm: float | None = None
    positions_mm: tuple[float, ...] | None = field(default=None, repr=False)  # along the slice normal
    plane: Plane = Plane.UNKNOWN
    series_uid: str | None = None
    acquisition: Acquisition = Acquisition()
    warnings: tuple[str, ...] = ()
    labels: tuple[SliceLabel, ...] = field(default=(), repr=False)
    lost_slices: int = 0
    rotation_centre: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        settle_choices(self, modality=Modality, units=Units, plane=Plane)
        if min(self.shape) < 1:
            raise InvalidInput(f"the volume is empty: its shape is {self.shape}")
        if self.units is Units.HU and self.modality is not Modality.CT:
            raise InvalidInput("only CT is measured in HU")
        if self.thickness_mm is not None:
            _check_length("the slice thickness", self.thickness_mm)
        if self.rotation_centre and not (
            len(self.rotation_centre) == 2 and np.isfinite(self.rotation_centre).all()
        ):
            raise InvalidInput("the centre of rotation must be a row and a column")
        if self.positions_mm is not None and len(self.positions_mm) != len(self):
            raise InvalidInput(f"{len(self.positions_mm)} positions were given for {len(self)} slices")

    def __len__(self) -> int:
        return len(self.slices)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), self.rows, self.columns

    def label(self, index: int) -> SliceLabel:
        """A slice's label. The labels are ignored if `slices` was replaced by another number of them."""
        return self.labels[index] if len(self.labels) == len(self) else SliceLabel(index)

    def image(self, index: int) -> Image:
        """Slice `index` as contiguous float32. It may share memory with its source: do not write to it."""
        return np.ascontiguousarray(self.slices[index], dtype=np.float32)

    def voxels(self) -> Image:
        """Every slice at once, as (slice, row, column)."""
        return np.stack([self.image(index) for index in range(len(self))])
