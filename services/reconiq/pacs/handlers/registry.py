"""The one list of handlers, which negotiation, intake, backfill and retrieval all consult."""

from pydicom.uid import UID

from reconiq.pacs.handlers.base import Handler
from reconiq.pacs.handlers.doses import DoseReports
from reconiq.pacs.handlers.images import Images
from reconiq.pacs.handlers.others import Others

HANDLERS: tuple[Handler, ...] = (Images(), DoseReports())
"""One for each kind of object that the node uses. No two may share a SOP class."""

OTHERS = Others()


def handler_for(sop_class_uid: str | None) -> Handler:
    return next((handler for handler in HANDLERS if sop_class_uid in handler.sop_classes), OTHERS)


def is_accepted(sop_class: UID) -> bool:
    """Whether a sender may store objects of this class: those of any handler, and of any storage class.

    Private classes, and those newer than pydicom's dictionary, have no name and are presumed to be storage.
    """
    name = sop_class.name
    is_storage = name == sop_class or ("Storage" in name and "Commitment" not in name)
    return is_storage or handler_for(sop_class) is not OTHERS


def is_worth_fetching(modality: str | None) -> bool:
    """Whether a backfill fetches a series of this Modality. It does if the PACS states none."""
    return modality is None or any(modality in handler.modalities for handler in HANDLERS)
