"""The one reader: files, folders, zips and arrays become volumes with true geometry and units."""

from reconiq.reading.blob import Blob
from reconiq.reading.dicom.routing import Routing, routing
from reconiq.reading.found import Found
from reconiq.reading.limits import Limits
from reconiq.reading.reader import Source, read, read_volume
from reconiq.reading.repeats import Repeats, read_repeats

__all__ = [
    "Blob",
    "Found",
    "Limits",
    "Repeats",
    "Routing",
    "Source",
    "read",
    "read_repeats",
    "read_volume",
    "routing",
]
