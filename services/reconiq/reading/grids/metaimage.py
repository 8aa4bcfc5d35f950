"""MetaImage (.mha and .mhd), with its voxels inline, in one file, or in a list or numbered run of files."""

import math
import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from reconiq.errors import InvalidInput
from reconiq.reading.blob import Blob
from reconiq.reading.found import NotAnImage
from reconiq.reading.grids.grid import Grid, four_axes, raw_planes
from reconiq.reading.limits import MIB, Limits
from reconiq.reading.packed import inflated
from reconiq.volume import Modality

_LAST_FIELD = re.compile(rb"^[ \t]*ElementDataFile[ \t]*=[^\r\n]*(\r?\n|\Z)", re.MULTILINE | re.IGNORECASE)
_FIELD = re.compile(r"^\W?[ \t]*(\w+)[ \t]*=(.*)$", re.MULTILINE)
_NUMBERED = re.compile(r"([^%]*%0?\d?d[^%]*?)\s+(\d{1,9})\s+(\d{1,9})(?:\s+([1-9]\d{0,8}))?")
_TYPES = {
    "CHAR": "i1",
    "UCHAR": "u1",
    "SHORT": "i2",
    "USHORT": "u2",
    "INT": "i4",
    "UINT": "u4",
    "LONG": "i4",
    "ULONG": "u4",
    "LONG_LONG": "i8",
    "ULONG_LONG": "u8",
    "FLOAT": "f4",
    "DOUBLE": "f8",
}


def is_metaimage(head: bytes) -> bool:
    return bool(re.search(rb"^\W{0,8}DimSize[ \t]*=", head[:4096], re.MULTILINE | re.IGNORECASE))


class _Fields(dict[str, str]):
    def flag(self, *names: str) -> bool:
        return any(self.get(name, "").upper() in ("TRUE", "T", "1") for name in names)

    def numbers(self, *names: str) -> list[float]:
        name = next(filter(self.get, names), "")
        try:
            numbers = [float(word) for word in self.get(name, "").split()]
        except ValueError:
            numbers = [math.nan]
        if not all(map(math.isfinite, numbers)):
            raise InvalidInput(f"the MetaImage header's {name} is not a list of numbers")
        return numbers


def metaimage_grid(blob: Blob, beside: Callable[[str], Blob], limits: Limits) -> Grid:
    head = blob.read(0, min(blob.size, 2 * MIB))
    if not (last := _LAST_FIELD.search(head)):
        raise InvalidInput("the MetaImage header has no ElementDataFile")
    text = head[: last.end()].decode(errors="surrogateescape")
    fields = _Fields((name.lower(), value.strip()) for name, value in _FIELD.findall(text))
    if fields.numbers("elementnumberofchannels") not in ([], [1]):
        raise NotAnImage("a colour or vector image")
    code = _TYPES.get(fields.get("elementtype", "").upper().removeprefix("MET_"))
    if code is None or ("binarydata" in fields and not fields.flag("binarydata")):
        raise InvalidInput("the MetaImage's ElementType is missing, or is not a binary number type")
    dtype = np.dtype((">" if fields.flag("binarydatabyteordermsb", "elementbyteordermsb") else "<") + code)
    sizes = [int(size) for size in fields.numbers("dimsize")]
    shape = four_axes(tuple(sizes[::-1]), dtype, limits)

    names = _data_files(fields.get("elementdatafile", ""), head[last.end() :], shape[0] * shape[1])
    files = [(beside(name), 0) for name in names] or [(blob, last.end())]
    size = math.prod(shape) * dtype.itemsize // len(files)
    skip = int((fields.numbers("headersize") or [0])[0])
    if fields.flag("compresseddata"):
        limits.check_expansion(sum(file.size for file, _ in files), size * len(files))
        parts = [(inflated(file, start + max(0, skip), size), 0) for file, start in files]
    else:
        parts = [(file, file.size - size if skip < 0 else start + skip) for file, start in files]
    steps = [step if step > 0 else None for step in fields.numbers("elementspacing", "elementsize")]
    slope = (fields.numbers("elementtointensityfunctionslope") or [1.0])[0]
    return Grid(
        shape,
        dtype,
        raw_planes(parts, shape, dtype),
        steps_mm=tuple([*steps[: len(sizes)], None, None, None][2::-1]),
        directions=_directions(fields, len(sizes)),
        rescale=(slope, (fields.numbers("elementtointensityfunctionoffset") or [0.0])[0]),
        modality={"MET_MOD_CT": Modality.CT, "MET_MOD_MR": Modality.MR}.get(
            fields.get("modality", "").upper()
        ),
    )


def _data_files(value: str, rest: bytes, most: int) -> list[str]:
    if value.upper() == "LOCAL":
        return []
    if re.fullmatch(r"LIST(\s+\dD?)?", value, re.IGNORECASE):
        lines = rest.decode(errors="surrogateescape").splitlines()
        return [line.strip().strip('"') for line in lines if line.strip()][:most] or [""]
    if numbered := _NUMBERED.fullmatch(value):
        pattern, first, last, step = numbered.groups("1")
        return [pattern % number for number in range(int(first), int(last) + 1, int(step))[:most]] or [""]
    return [value]


def _directions(fields: _Fields, axes: int) -> NDArray[np.float64] | None:
    matrix = fields.numbers("transformmatrix", "orientation", "rotation")
    return np.reshape(matrix, (axes, axes))[2::-1, :3] if axes >= 3 and len(matrix) == axes**2 else None
