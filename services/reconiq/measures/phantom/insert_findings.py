"""The measures of each insert of a CT phantom. `reconiq.catalogue` names these functions, with an insert's name."""

import numpy as np

from reconiq.errors import Absent, Unmeasurable
from reconiq.measures.ct.compression import check_ratio
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.phantom.inserts import Insert, InsertModule
from reconiq.measures.phantom.objects import inserts_of
from reconiq.measures.phantom.outline import circle
from reconiq.report import Evidence, Finding, Site, Verdict

_UNKNOWN = Verdict.not_assessed("the insert's material is not known")
_MOST_CLIPPED_SHARE = (
    0.3  # This is our choice. Clipping so many pixels moves the mean by a fifth of the noise.
)
_MARKS = 12


def insert_hu(scan: CtScan, name: str) -> Finding:
    """The CT number of the middle of an insert, against its published limits."""
    module = inserts_of(scan)
    insert, made = module.inserts[_position(module, name)], scan.volume.acquisition
    if insert.clipped_share > _MOST_CLIPPED_SHARE:
        raise Unmeasurable("the insert's CT numbers are clipped at the end of the scale")
    verdict = _UNKNOWN
    if module.layout and insert.material:
        verdict = module.layout.verdict(insert.material, insert.hu.value, made.kvp, made.spectral)
    marks = [site for each in module.inserts for site in edge_sites(scan, module, each)]
    return Finding(insert.hu, Evidence(sites={"inserts": marks}), verdict=verdict)


def insert_f50_per_mm(scan: CtScan, name: str) -> Finding:
    """The frequency at which an insert's transfer function falls to one half, with that function."""
    module = inserts_of(scan)
    transfer = module.transfers[_position(module, name)]
    check_ratio(scan.volume.acquisition)
    if isinstance(transfer, str):
        raise Unmeasurable(transfer)
    return Finding(transfer.falls_to(0.5), Evidence(curves={f"ttf_{name}": transfer.curve}))


def edge_sites(scan: CtScan, module: InsertModule, insert: Insert) -> list[Site]:
    """Points round an insert, in the middle one of the module's slices."""
    middle, pixel_mm = len(module.indices) // 2, np.array(module.pixel_mm)
    points = circle(insert.rod.centres_mm[middle] / pixel_mm, insert.rod.radius_mm / pixel_mm, _MARKS)
    return scan.survey.pose.sites(module.indices[middle], points, scan.volume.shape[1:])


def _position(module: InsertModule, name: str) -> int:
    if name not in module.names:
        raise Absent("the phantom has no such insert")
    return module.names.index(name)
