"""DICOM files with very large headers. They are put together as bytes, because pydicom would take gigabytes."""

import io
import struct

import numpy as np
from pydicom import uid

from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import datasets

UNDEFINED = 0xFFFFFFFF
ITEM_END, SEQUENCE_END = b"\xfe\xff\x0d\xe0\0\0\0\0", b"\xfe\xff\xdd\xe0\0\0\0\0"
_PRIVATE = 0x50011000


def element(tag, vr, value):
    value += b" " * (len(value) % 2)
    length = struct.pack("<2xI" if vr in (b"OB", b"OW", b"SQ", b"UN") else "<H", len(value))
    return struct.pack("<HH", tag >> 16, tag & 0xFFFF) + vr + length + value


def item(content):
    return b"\xfe\xff\x00\xe0" + struct.pack("<I", len(content)) + content


def sequence(tag, contents):
    """Of undefined length, as scanners write it, so that it cannot be stepped over."""
    opening = element(tag, b"SQ", b"")[:-4] + struct.pack("<I", UNDEFINED)
    start = item(b"")[:-4] + struct.pack("<I", UNDEFINED)
    return b"".join([opening, *(start + content + ITEM_END for content in contents), SEQUENCE_END])


def image_with(extra, frames=1, **tags):
    """A file of 64² frames that has `extra` just before its pixels."""
    (image,) = datasets(chest_volume(slices=1, pixels=64), **tags)
    image.file_meta.MediaStorageSOPClassUID = image.SOPClassUID
    pixels = np.frombuffer(image.PixelData, "<i2") + np.int16(1100 * (image.Modality == "MR"))
    del image.PixelData
    image.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue() + extra + element(0x7FE00010, b"OW", pixels.tobytes() * frames)


def nested(size):
    content = element(_PRIVATE, b"OB", bytes(size))
    for _ in range(30):
        content = element(_PRIVATE, b"SQ", item(content))
    return image_with(content)


def many_names(size):
    return image_with(b"".join(element(_PRIVATE, b"PN", b"%064d" % number) for number in range(size // 72)))


def long_name(size):
    return image_with(element(0x00101001, b"UN", b"A\\" * (size // 2)))


def long_value(size):
    return image_with(element(0x00181030, b"UN", b"A" * size))


def many_elements(size):
    return image_with(element(_PRIVATE, b"US", b"\1\0") * (size // 10))


HEADERS = {each.__name__: each for each in (nested, many_names, long_name, long_value, many_elements)}


def enhanced_mr(frames, own_echo_times=False):
    """Each frame has 2 KB of functional groups, most of them private, as a scanner's do."""
    private = b"".join(element(0x00211100 + number, b"DS", b"12.345678901") for number in range(96))

    def groups(index):
        echo_ms = struct.pack("<d", 30 + index * own_echo_times)
        return (
            sequence(0x00189114, [element(0x00189082, b"FD", echo_ms)])
            + sequence(0x00209113, [element(0x00200032, b"DS", b"0\\0\\%d" % (5 * index))])
            + sequence(0x002111FE, [private])
        )

    return image_with(
        sequence(0x52009230, map(groups, range(frames))),
        frames,
        SOPClassUID=uid.EnhancedMRImageStorage,
        Modality="MR",
        NumberOfFrames=frames,
        RescaleIntercept=0,
    )
