"""Resume a batch: a scorer that keeps its reports in a file, and does not ask for them twice."""

import hashlib
import json
import threading
from collections.abc import Mapping
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from reconiq.borrowed import Borrowed
from reconiq.catalogue import CATALOGUE, methods_for
from reconiq.errors import InvalidInput
from reconiq.report import Report, Task
from reconiq.rpc.joining import NOT_TAKEN
from reconiq.rpc.volumes import volume_chunks
from reconiq.volume import Volume

if TYPE_CHECKING:
    from reconiq.rpc.client import Client

_FIRST_LINE = b'{"reconiq_resume_format": 1}\n'
_KEY = slice(2, 66)  # where the fingerprint stands in each later line, `["fingerprint", report]`


def fingerprint(
    volume: Volume,
    task: Task | None,
    reference: Volume | None,
    versions: Mapping[str, str],
    borrowed: Borrowed | None = None,
) -> str:
    """A hash of all that a report depends on, down to every voxel, since a path or UID can be reused."""
    methods = {entry.name: [method.version for method in entry.methods.values()] for entry in CATALOGUE}
    software = json.dumps([metadata.version("reconiq"), methods, versions], sort_keys=True)
    digest = hashlib.sha256(software.encode())
    for chunk in volume_chunks(volume, task or Task(), reference, borrowed=borrowed):
        digest.update(chunk.SerializeToString())
    return digest.hexdigest()


def fits_fingerprint(report: Report, versions: Mapping[str, str]) -> bool:
    """Whether a report came from the models and methods that `fingerprint` assumed, and so may be kept.

    It does not if a bundle was promoted meanwhile, or if a server of another release answered.
    """
    applying = methods_for(report.modality, report.anatomy)
    return (
        report.models.items() <= versions.items()
        and NOT_TAKEN not in report.unmeasured.values()
        and all(
            report.method_of(entry.name) == method.version
            for entry, method in applying
            if entry.name in report.measures or entry.name in report.methods
        )
    )


class Resuming:
    """A `Scorer`. The file holds no path or UID, and only the offsets of its reports are kept in memory."""

    def __init__(self, client: "Client", file: Path) -> None:
        self._client, self._file = client, file
        self._versions = client.versions()
        self._lock = threading.Lock()
        try:
            self._offsets = _index(file)
        except OSError as error:
            raise InvalidInput(f"the resume file cannot be opened: {error.strerror}") from error

    def score(
        self,
        volume: Volume,
        *,
        task: Task | None = None,
        reference: Volume | None = None,
        borrowed: Borrowed | None = None,
    ) -> Report:
        versions = self._versions
        key = fingerprint(volume, task, reference, versions, borrowed)
        if key in self._offsets:
            with self._file.open("rb") as stream:
                stream.seek(self._offsets[key])
                return replace(
                    Report.from_json(json.loads(stream.readline())[1]), series_uid=volume.series_uid
                )
        report = self._client.score(volume, task=task, reference=reference, borrowed=borrowed)
        if not fits_fingerprint(report, versions):
            self._versions = self._client.versions()
            return report
        line = json.dumps([key, replace(report, series_uid=None).to_json(evidence=True)])
        with self._lock, self._file.open("ab") as stream:
            offset = stream.tell()
            stream.write(line.encode() + b"\n")
        self._offsets[key] = offset
        return report


def _index(file: Path) -> dict[str, int]:
    """The offset in the file of each fingerprint's line. A last line that was cut short is removed."""
    with file.open("a+b") as stream:
        if not stream.tell():
            stream.write(_FIRST_LINE)
        stream.seek(0)
        if stream.readline(len(_FIRST_LINE)) != _FIRST_LINE:
            raise InvalidInput("that file was not written by --resume; name a new one")
        offsets, offset = {}, stream.tell()
        while (line := stream.readline()).endswith(b"\n"):
            offsets[line[_KEY].decode(errors="replace")] = offset
            offset += len(line)
        stream.truncate(offset)
    return offsets
