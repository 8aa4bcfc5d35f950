"""Arrays to and from the bytes of a message."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconiq.errors import InvalidInput
from reconiq.v1 import volume_pb2 as pb

_DTYPES: dict[int, np.dtype[Any]] = {
    pb.PIXEL_TYPE_FLOAT32: np.dtype("<f4"),
    pb.PIXEL_TYPE_INT16: np.dtype("<i2"),
    pb.PIXEL_TYPE_UINT16: np.dtype("<u2"),
    pb.PIXEL_TYPE_UINT8: np.dtype("u1"),
}
_TYPES = {dtype: pb.PixelType.ValueType(number) for number, dtype in _DTYPES.items()}


def pixels_to_proto(array: NDArray[Any]) -> pb.Pixels:
    sent = as_sent(array)
    return pb.Pixels(type=type_of(sent), data=sent.tobytes())


def as_sent(array: NDArray[Any]) -> NDArray[Any]:
    """Pixels keep their type if the protocol has it. Others become float32, as they would for scoring."""
    return np.ascontiguousarray(array, array.dtype if array.dtype in _TYPES else "<f4")


def type_of(sent: NDArray[Any]) -> pb.PixelType.ValueType:
    return _TYPES[sent.dtype]


def dtype_of(pixels: pb.Pixels) -> np.dtype[Any]:
    if pixels.type not in _DTYPES:
        raise InvalidInput("the pixels need a type: FLOAT32, INT16, UINT16 or UINT8")
    return _DTYPES[pixels.type]


def images_from_proto(pixels: pb.Pixels, rows: int, columns: int) -> NDArray[Any]:
    """One or more whole images, as a read-only (image, row, column) view of the bytes."""
    dtype, data = dtype_of(pixels), pixels.data
    image_bytes = rows * columns * dtype.itemsize
    if not data or not image_bytes or len(data) % image_bytes:
        raise InvalidInput(
            f"{len(data)} bytes are not one or more whole images of {rows} by {columns} {dtype.name} pixels"
        )
    return require_finite(np.frombuffer(data, dtype).reshape(-1, rows, columns))


def require_finite(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise InvalidInput("the pixels include NaN or infinity")
    return array
