"""pynetdicom's storage SCP in front of reconiq's own intake, so that only the DICOM upper layer differs.

python -m benchmarks.pynetdicom_scp FOLDER PORT
"""

import socket
import sys
from datetime import timedelta
from pathlib import Path

from pydicom.uid import CTImageStorage
from pynetdicom import AE, _config, evt

from reconiq.database.engine import Database
from reconiq.database.migrate import migrate
from reconiq.fleet.store import ResultStore
from reconiq.pacs.delivery import Delivery
from reconiq.pacs.intake import Intake
from reconiq.pacs.negotiation import MAX_PDU_BYTES
from reconiq.pacs.spool import FolderSpool


def serve(folder: Path, port: int) -> None:
    """The library at its fastest: large PDUs, no logging or Nagle delay, and no decoding of data sets."""
    spool = FolderSpool(folder / "spool")
    migrate(database := Database(folder / "reconiq.db"))
    intake = Intake(ResultStore(database), spool, timedelta(hours=1))

    def store(event):
        uids = event.request.AffectedSOPClassUID, event.request.AffectedSOPInstanceUID
        intake.receive(Delivery(event.assoc.requestor.ae_title, *uids, iter([event.encoded_dataset()])))
        return 0

    def without_delay(event):
        event.assoc.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    _config.LOG_HANDLER_LEVEL = "none"
    entity = AE()
    entity.maximum_pdu_size = MAX_PDU_BYTES
    entity.add_supported_context(CTImageStorage)
    handlers = [(evt.EVT_C_STORE, store), (evt.EVT_CONN_OPEN, without_delay)]
    entity.start_server(("127.0.0.1", port), evt_handlers=handlers)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), int(sys.argv[2]))
