"""The pixel about which a CT scanner turned, from a frame's headers."""

import numpy as np

from reconiq.acquisition.isocentre import isocentres_mm
from reconiq.acquisition.vendors import vendor_of
from reconiq.reading.dicom.frames import Frame
from reconiq.volume import Plane


def rotation_centre(frame: Frame) -> tuple[float, float] | None:
    """The (row, column) in the slice as it is turned for display. It may lie outside a small field of view."""
    kind = frame.kind
    if kind.pose.plane is not Plane.AXIAL or not (frame.point_mm and kind.pixel_mm):
        return None
    if not (places_mm := isocentres_mm(frame.table_tags(), vendor_of(kind.acquisition.manufacturer))):
        return None
    # The table moves along z, so x and y alone fix the place, even if the gantry is tilted.
    across, down = np.reshape(kind.tags.numbers("ImageOrientationPatient"), (2, 3))[:, :2]
    steps_mm = np.array([down * kind.pixel_mm[0], across * kind.pixel_mm[1]])
    stored = np.linalg.solve(steps_mm.T, np.subtract(places_mm, frame.point_mm[:2]).T).T
    middle = np.subtract(frame.shape, 1) / 2
    from_middle = min(stored - middle, key=lambda offset: np.hypot(*offset))
    turned = np.multiply(kind.pose.pair(*from_middle), (kind.pose.row_step, kind.pose.column_step))
    row, column = (turned + kind.pose.pair(*middle)).round(2).tolist()
    return row, column
