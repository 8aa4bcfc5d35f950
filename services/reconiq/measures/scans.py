"""The kind of `Scan` that each modality's measures take."""

from reconiq.borrowed import Borrowed
from reconiq.measures.common.scan import Scan
from reconiq.measures.ct.scan import CtScan
from reconiq.measures.mr.scan import MrScan
from reconiq.report import Task
from reconiq.volume import Modality, Volume

_KINDS: dict[Modality, type[Scan]] = {Modality.CT: CtScan, Modality.MR: MrScan}


def scan_of(
    volume: Volume,
    task: Task | None = None,
    reference: Volume | None = None,
    borrowed: Borrowed | None = None,
) -> Scan:
    """Survey a volume, and wrap it in the `Scan` of its modality."""
    return _KINDS[volume.modality](volume, task, reference, borrowed)
