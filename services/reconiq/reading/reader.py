"""Turn paths, blobs or an array into volumes, with a reason for each file that gives none."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from reconiq.errors import InvalidInput, LimitExceeded
from reconiq.reading.blob import Blob
from reconiq.reading.dicom.header import Header, is_dicom, read_header
from reconiq.reading.dicom.series import Series, join_blanks, series_key
from reconiq.reading.dicom.tally import Tally
from reconiq.reading.found import BAD_INPUT, Found, NotAnImage
from reconiq.reading.given import Given, SpacingLike
from reconiq.reading.grids.arrays import array_grid
from reconiq.reading.grids.formats import Neighbours, grid_opener, unknown_format
from reconiq.reading.grids.grid import Grid
from reconiq.reading.grids.volumes import found_in
from reconiq.reading.limits import DEFAULT_LIMITS, MIB, Limits
from reconiq.reading.walk import walk
from reconiq.report import Status
from reconiq.volume import Volume

File = str | os.PathLike[str] | Blob
Source = File | Iterable[File] | NDArray[Any]
HeaderReader = Callable[[Blob, bytes, Limits], Header]

# glibc hands slice-sized blocks back to the kernel as they are freed, and faulting them in again costs ten
# times what reading the slice does. Once it has seen a larger block freed it keeps them (mallopt(3)).
np.empty(8 * MIB, np.uint8)


class GridFile(NamedTuple):
    name: str | None
    open: Callable[[], Grid]


Entry = Series | GridFile | Found


def read(
    source: Source,
    *,
    modality: str | None = None,
    spacing: SpacingLike | None = None,
    hu_offset: float | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Iterator[Found]:
    """Each DICOM stack and each other image file as a volume, and a reason for everything else.

    `modality`, `spacing` ([[slice,] row,] column, in mm) and `hu_offset` (what was added to HU) supply
    what a file lacks. Headers are read now, and pixels when a slice is asked for. A bad file becomes a
    report; only bad arguments raise.
    """
    given = Given.parse(modality, spacing, hu_offset)
    return _found(catalogue(source, limits), given, limits)


def read_files(files: Iterable[Blob], header_of: HeaderReader) -> Iterator[Found]:
    """Like `read`, for a caller who parses each DICOM header itself, because it wants more from it."""
    entries = _entries(walk(files, DEFAULT_LIMITS), DEFAULT_LIMITS, header_of)
    return _found(entries, Given.parse(None, None, None), DEFAULT_LIMITS)


def _found(entries: Iterable[Entry], given: Given, limits: Limits) -> Iterator[Found]:
    for entry in entries:
        if isinstance(entry, Series):
            yield from entry.found(given)
        elif isinstance(entry, Found):
            yield entry
        else:
            try:
                yield from found_in(entry.name, entry.open(), given, limits)
            except BAD_INPUT as error:
                yield Found.refused(entry.name, error)


def catalogue(source: Source, limits: Limits) -> Iterable[Entry]:
    """Images in the order that they are first met, and then the other files."""
    if hasattr(source, "__array__"):
        grid = array_grid(np.asarray(source), limits)
        return [GridFile(None, lambda: grid)]
    files = list(source) if isinstance(source, Iterable) and not isinstance(source, str | bytes) else [source]
    if not all(isinstance(file, str | os.PathLike | Blob) for file in files):
        raise InvalidInput("give a path, several paths, or a NumPy array")
    return _entries(walk(cast(list[File], files), limits), limits)


def _entries(
    files: Iterable[tuple[Blob, bytes] | Found], limits: Limits, header_of: HeaderReader = read_header
) -> Iterator[Entry]:
    images: dict[Hashable, Any] = {}
    tallies: dict[Hashable, Tally] = defaultdict(lambda: Tally(limits))
    neighbours, refused, strangers, unreadable = Neighbours(), [], [], []
    for entry in files:
        if isinstance(entry, Found):
            refused.append(entry)
            continue
        blob, head = entry
        try:
            if is_dicom(head):
                header = header_of(blob, head, limits)
                if (key := series_key(header)) not in images:
                    images[key] = Series(limits, study_uid=key.study_uid, patient=key.patient)
                if not isinstance(series := images[key], Series):
                    continue  # The series has already been refused.
                try:
                    tallies[None if limits.count_together else key].add(header, series)
                except LimitExceeded as error:
                    images[key] = Found.refused(
                        blob.name, error, series_uid=series.uid, modality=series.modality
                    )
                    if limits.count_together:
                        yield images[key]
                        return
            elif opener := grid_opener(blob, head, neighbours, limits):
                images[blob] = GridFile(blob.name or None, opener)
            else:
                neighbours.add(blob)
                strangers.append(blob)
        except BAD_INPUT as error:
            refused.append(Found.refused(blob.name, error))
            if is_dicom(head) and not isinstance(error, NotAnImage):
                unreadable.append(blob)
    # A copy that was cut off may leave files that are empty, and only their names say that they were DICOM.
    names = (os.path.basename(blob.name).lower() for blob in strangers)  # noqa: PTH119
    unreadable += [
        blob
        for blob, name in zip(strangers, names, strict=True)
        if name.endswith((".dcm", ".ima")) and not name.startswith("._")
    ]
    join_blanks(images)
    _count_against_their_series(unreadable, [each for each in images.values() if isinstance(each, Series)])
    tallies.clear()
    for name in list(images):
        yield images.pop(name)
    yield from refused
    for blob in strangers:
        if blob not in neighbours.claimed:
            yield Found.refused(blob.name, unknown_format(blob))


def _count_against_their_series(unreadable: list[Blob], series: list[Series]) -> None:
    """A DICOM file whose header cannot be read belongs to the series in its folder, if there is just one."""
    if not unreadable:
        return
    folders = [(each, each.folders) for each in series]
    for folder, count in Counter(os.path.dirname(blob.name) for blob in unreadable).items():  # noqa: PTH120
        owners = [each for each, own in folders if folder in own]
        if len(owners) == 1:
            owners[0].unreadable += count


def read_volume(
    source: Source,
    *,
    modality: str | None = None,
    spacing: SpacingLike | None = None,
    hu_offset: float | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Volume:
    """The one volume in `source`; `InvalidInput` says why if there are none or several."""
    found = list(read(source, modality=modality, spacing=spacing, hu_offset=hu_offset, limits=limits))
    volumes = [each.volume for each in found if each.volume is not None]
    if len(volumes) > 1:
        raise InvalidInput(f"one volume was expected, but there are {len(volumes)}")
    if not volumes:
        raise no_image(found)
    return volumes[0]


def no_image(found: list[Found]) -> InvalidInput:
    """The error for a source without a volume. A failure is reported in preference to a skip."""
    reports = sorted(
        (each.report for each in found if each.report), key=lambda r: r.status is not Status.FAILED
    )
    return InvalidInput(reports[0].reason if reports else "no image was found")
