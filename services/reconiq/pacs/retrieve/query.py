"""Backfill by C-FIND and C-MOVE (DICOM PS3.4 annex C, study root)."""

import secrets
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path

from pydicom import Dataset

from reconiq.errors import InvalidInput, Misconfigured, Unavailable
from reconiq.pacs.delivery import Delivery
from reconiq.pacs.link import Link
from reconiq.pacs.listener import Listener
from reconiq.pacs.peer import Peer
from reconiq.pacs.retrieve.search import Matches
from reconiq.pacs.retrieve.walk import Incomplete, Retrieved, walk
from reconiq.pacs.settings import DicomSettings
from reconiq.pacs.spool import name_of
from reconiq.reading import routing

FIND, MOVE = "1.2.840.10008.5.1.4.1.2.2.1", "1.2.840.10008.5.1.4.1.2.2.2"  # study root
_TIMEOUT_S = 600  # an archive may have to fetch an old study from slow storage
_SUCCESS, _UNKNOWN_DESTINATION = 0x0000, 0xA801  # statuses of C-MOVE (PS3.4 table C.4-2)


def studies(
    peer: str, since: date, until: date, folder: Path, receiver: DicomSettings
) -> Iterator[Retrieved]:
    """`peer` is `AE_TITLE@host:port`, and must know the receiver's AE title, address and port.

    Unless the receiver has an allow-list of its own, only the peer's host may send to it.
    """
    archive = _Archive(Peer.parse(peer), receiver.ae_title)
    allow = receiver.allow or _addresses(archive.peer)
    with Listener(receiver.model_copy(update={"allow": allow}), archive.receive):
        yield from walk(archive, since, until, folder)


class _Archive:
    def __init__(self, peer: Peer, ae_title: str) -> None:
        self.peer = peer
        self._ae_title = ae_title
        self._awaited: tuple[str, Path] | None = None  # a series' UID and its folder

    def find_studies(self, keys: dict[str, str]) -> Matches:
        return self._find("StudyInstanceUID", QueryRetrieveLevel="STUDY", **keys)

    def find_series(self, study_uid: str) -> Matches:
        return self._find(
            "SeriesInstanceUID", QueryRetrieveLevel="SERIES", StudyInstanceUID=study_uid, Modality=""
        )

    def fetch(self, study_uid: str, series_uid: str, folder: Path) -> None:
        keys = _identifier(
            QueryRetrieveLevel="SERIES", StudyInstanceUID=study_uid, SeriesInstanceUID=series_uid
        )
        self._awaited = series_uid, folder
        try:
            with self._call(MOVE) as link:
                last = link.send_c_move(keys, self._ae_title, MOVE)
        finally:
            self._awaited = None
        if last.get("Status") == _UNKNOWN_DESTINATION:
            raise Misconfigured(f"{self.peer.ae_title} does not know {self._ae_title} as a destination")
        if not any(folder.iterdir()):
            raise Incomplete(f"no image came; check the address that the PACS has for {self._ae_title}")
        if failure := self._failure(last, "C-MOVE"):
            raise Incomplete(failure)

    def receive(self, delivery: Delivery) -> None:
        """Anything that was not asked for is refused, so that its sender keeps it."""
        if (awaited := self._awaited) is None:
            raise Unavailable("this port takes only what a backfill has asked for")
        series_uid, folder = awaited
        arriving = folder.with_name(secrets.token_hex(8))
        with arriving.open("wb") as file:
            file.writelines(delivery.content)
        if routing(arriving).series_uid != series_uid:
            raise Unavailable("this port takes only what a backfill has asked for")
        arriving.replace(folder / f"{name_of(delivery.sop_instance_uid)}.dcm")

    def _find(self, uid_keyword: str, **keys: str) -> Matches:
        with self._call(FIND) as link:
            try:
                last, matches = link.send_c_find(_identifier(**keys, **{uid_keyword: ""}), FIND)
            except InvalidInput as error:
                return Matches(failure=str(error))
        found = {uid: match.get("Modality") or None for match in matches if (uid := match.get(uid_keyword))}
        return Matches(found, self._failure(last, "C-FIND"))

    def _failure(self, response: Dataset, service: str) -> str | None:
        if "Status" not in response:
            return f"the PACS broke off the {service}; check that it lets {self._ae_title} query it"
        if response.Status != _SUCCESS:
            return f"the PACS ended the {service} with status {response.Status:04X}"
        return None

    def _call(self, sop_class: str) -> AbstractContextManager[Link]:
        return self.peer.association([sop_class], calling_title=self._ae_title, timeout_s=_TIMEOUT_S)


def _identifier(**keys: str) -> Dataset:
    identifier = Dataset()
    for keyword, value in keys.items():
        setattr(identifier, keyword, value)
    return identifier


def _addresses(peer: Peer) -> list[str]:
    try:
        return [str(address[0]) for *_, address in socket.getaddrinfo(peer.host, peer.port)]
    except OSError as error:
        raise Unavailable(f"the host of {peer.ae_title} cannot be found") from error
