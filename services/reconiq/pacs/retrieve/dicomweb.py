"""Backfill by QIDO-RS and WADO-RS (DICOM PS3.18)."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import date
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

import httpx
from python_multipart.exceptions import MultipartParseError
from python_multipart.multipart import MultipartParser, parse_options_header

from reconiq import trust
from reconiq.errors import Misconfigured, Unavailable
from reconiq.pacs.retrieve.search import Matches
from reconiq.pacs.retrieve.walk import Incomplete, Retrieved, walk

# Tags as DICOM JSON writes them.
_STUDY_UID, _SERIES_UID, _MODALITY = "0020000D", "0020000E", "00080060"
_SERIES, _INSTANCES = (
    "00201206",
    "00201209",
)  # Number of Study Related Series, and of Series Related Instances
_PAGE = 200  # matches asked for in each QIDO-RS request
_AS_STORED = 'multipart/related; type="application/dicom"; transfer-syntax=*'
_TIMEOUT = httpx.Timeout(300, connect=10)  # seconds; an archive may have to fetch from slow storage


def studies(
    url: str, since: date, until: date, folder: Path, token: str | None = None, ca_file: Path | None = None
) -> Iterator[Retrieved]:
    """`url` is the service's root, and may hold a user and password. Both days are included."""
    if not url.lower().startswith(("http://", "https://")):
        raise Misconfigured("a DICOMweb address starts with https:// or http://")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        # Naming a transport stops httpx from sending patients' scans through a proxy set for the internet.
        client = httpx.Client(
            base_url=url,
            headers=headers,
            timeout=_TIMEOUT,
            transport=httpx.HTTPTransport(verify=trust.tls_context(ca_file)),
        )
    except httpx.InvalidURL:
        raise Misconfigured("the DICOMweb address is malformed") from None
    with client:
        yield from walk(_Service(client), since, until, folder)


class _Service:
    def __init__(self, client: httpx.Client) -> None:
        self._client = client
        self._series: dict[str, Any] = {}  # how many series each study has that is still to be fetched
        self._instances: dict[str, Any] = {}  # how many objects each series of the latest study has

    def find_studies(self, keys: dict[str, str]) -> Matches:
        found, failure = self._search("studies", _STUDY_UID, keys)
        self._series |= {uid: _value(match, _SERIES) for uid, match in found.items()}
        return Matches(dict.fromkeys(found), failure)

    def find_series(self, study_uid: str) -> Matches:
        found, failure = self._search(f"studies/{quote(study_uid, safe='')}/series", _SERIES_UID, {})
        self._instances = {uid: _value(match, _INSTANCES) for uid, match in found.items()}
        if len(found) < (promised := int(self._series.pop(study_uid, None) or 0)):
            failure = failure or f"the server lists only {len(found)} of the {promised}"
        return Matches({uid: _value(match, _MODALITY) for uid, match in found.items()}, failure)

    def fetch(self, study_uid: str, series_uid: str, folder: Path) -> None:
        path = f"studies/{quote(study_uid, safe='')}/series/{quote(series_uid, safe='')}"
        with self._get(path, _AS_STORED) as response:
            _, options = parse_options_header(response.headers.get("content-type"))
            if b"boundary" not in options:
                raise Incomplete("the answer is not multipart DICOM")
            received = _save_parts(response.iter_bytes(), options[b"boundary"], folder)
        promised = int(self._instances.get(series_uid) or 1)
        if received < promised:
            raise Incomplete(f"only {received} of its {promised} images came")

    def _search(self, path: str, key: str, filters: dict[str, str]) -> tuple[dict[str, Any], str | None]:
        """The matches by the value of their tag `key`, and the reason if they are known to be incomplete.

        Pages are read until one adds nothing, because a server may cap a page below `limit` or ignore `offset`.
        """
        found: dict[str, Any] = {}
        has_more = False
        while True:
            try:
                page, warning = self._page(path, key, **filters, limit=_PAGE, offset=len(found))
            except Incomplete as error:
                return found, str(error)
            if page:  # A server may say in a Warning header that there are "additional results".
                has_more = "additional results" in warning.lower()
            if page.keys() <= found.keys():
                return found, "the server caps its answers" if has_more else None
            found |= page

    def _page(self, path: str, key: str, **parameters: str | int) -> tuple[dict[str, Any], str]:
        with self._get(path, "application/dicom+json", **parameters) as response:
            try:
                matches = response.json() if response.read() else []
                page = {uid: match for match in matches if (uid := _value(match, key))}
            except (ValueError, TypeError, AttributeError):
                raise Unavailable("the server's answer is not DICOM JSON; check the address") from None
        return page, response.headers.get("warning", "")

    @contextmanager
    def _get(self, path: str, accept: str, **parameters: str | int) -> Iterator[httpx.Response]:
        try:
            with self._client.stream("GET", path, params=parameters, headers={"Accept": accept}) as response:
                if response.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
                    raise Unavailable(f"the DICOMweb server refused the credentials ({response.status_code})")
                if not response.is_success or response.status_code == httpx.codes.PARTIAL_CONTENT:
                    raise Incomplete(f"the DICOMweb server answered {response.status_code}")
                yield response
        # The text of these errors may hold the address, and so a password.
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Unavailable(f"the DICOMweb server cannot be reached ({trust.failure(error)})") from None
        except httpx.HTTPError as error:
            raise Incomplete(f"the DICOMweb server broke off ({type(error).__name__})") from None


def _value(match: dict[str, Any], tag: str) -> Any:
    return next(iter(match.get(tag, {}).get("Value", [])), None)


def _save_parts(chunks: Iterable[bytes], boundary: bytes, folder: Path) -> int:
    """Stream each part to a numbered file, and return how many there were."""
    ended = []
    with ExitStack() as open_part:
        files: list[BinaryIO] = []
        parser = MultipartParser(
            boundary,
            {
                "on_part_begin": lambda: files.append(
                    open_part.enter_context((folder / f"{len(files)}.dcm").open("wb"))
                ),
                "on_part_data": lambda data, start, end: files[-1].writelines([data[start:end]]),
                "on_part_end": open_part.close,
                "on_end": lambda: ended.append(True),
            },
        )
        try:
            for chunk in chunks:
                parser.write(chunk)
        except MultipartParseError:
            raise Incomplete("the multipart answer is malformed") from None
    if not ended:
        raise Incomplete("the answer was cut short")
    return len(files)
