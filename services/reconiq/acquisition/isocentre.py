"""Where a CT scanner's axis of rotation lies, in the patient coordinates of its images."""

from reconiq.acquisition.attributes import Attributes
from reconiq.acquisition.vendors import Vendor

_PHILIPS_HEIGHT_MM = 255  # Two Philips scanners' centred images lie at this less the table's height.


def isocentres_mm(tags: Attributes, vendor: Vendor | None) -> list[tuple[float, float]]:
    """The (x, y) places where the axis may be. There are several if it depends on how the patient lies.

    Data Collection Center (Patient) (0018,9313) states it. Without that, GE and Canon put the origin on the axis,
    while Siemens and Philips put it on the table, although their oldest scanners did not. These habits were read
    from public scans, and no standard binds a vendor to them.
    """
    if len(stated := tags.numbers("DataCollectionCenterPatient")) == 3:
        return [(stated[0], stated[1])]
    if vendor in (Vendor.GE, Vendor.CANON):
        return [(0, 0)]
    height_mm = tags.number("TableHeight")
    if height_mm is None or vendor not in (Vendor.SIEMENS, Vendor.PHILIPS):
        return []
    offset_mm = height_mm if vendor is Vendor.SIEMENS else _PHILIPS_HEIGHT_MM - height_mm
    return [(0, 0), (0, -offset_mm), (0, offset_mm), (-offset_mm, 0), (offset_mm, 0)]
