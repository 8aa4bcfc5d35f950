"""The scoring services from Python. A `Client` is a `Scorer`, with the same reports as one in process."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reconiq.borrowed import Borrowed
from reconiq.errors import InvalidInput
from reconiq.measures.ct.patches import PATCH_PIXELS
from reconiq.reading import Found
from reconiq.report import Report, Task
from reconiq.rpc.joining import joined, models_of
from reconiq.rpc.pixels import pixels_to_proto
from reconiq.rpc.replicas import Identity, Replicas, upload
from reconiq.rpc.reports import models_from_proto, report_from_proto, task_to_proto
from reconiq.rpc.resume import Resuming
from reconiq.rpc.routing import Route, families_by_address
from reconiq.rpc.volumes import file_chunks, modality_to_proto, spacing_to_proto, volume_chunks
from reconiq.scoring.api import score_each
from reconiq.v1 import report_pb2, volume_pb2
from reconiq.v1 import services_pb2 as pb
from reconiq.volume import Spacing, Volume

PATCHES_PER_REQUEST = 256
PATCHES_PER_STREAM = 4096  # this many are kept in memory, to be sent again if a replica stops


class Client:
    """Safe to share between threads. Calls go to the replicas in turn, skipping any that is down or busy.

    Parameters
    ----------
    address
        HOST:PORT. For replicas, give several with commas or a name that resolves to them all.
    timeout_s
        The deadline of one attempt, and how long to wait for a turn at busy replicas.
    retry_s
        How long to keep trying while no replica can be reached.
    **apart
        The address of each model family that does not run at `address`, such as `perceptual="gpu:50052"`.
    """

    def __init__(
        self,
        address: str,
        *,
        token_file: Path | None = None,
        ca_file: Path | None = None,
        certificate_file: Path | None = None,
        key_file: Path | None = None,
        timeout_s: float = 600,
        retry_s: float = 30,
        **apart: str | None,
    ) -> None:
        identity = Identity(token_file, ca_file, certificate_file, key_file)
        self._routes = [
            Route(Replicas(each, identity, timeout_s, retry_s), families)
            for each, families in families_by_address(address, apart).items()
        ]
        self._own = {family: service for route in self._routes for family, service in route.own.items()}

    def score(
        self,
        volume: Volume,
        *,
        task: Task | None = None,
        reference: Volume | None = None,
        borrowed: Borrowed | None = None,
    ) -> Report:
        """Only the pixels, geometry and scan settings are sent: no UID, date, name or path."""
        _volume(volume)

        def ask(route: Route) -> report_pb2.Report:
            sent = reference if route.uses_reference else None
            return route.scorer(
                lambda stub, **call: upload(
                    stub.ScoreVolume, volume_chunks(volume, task, sent, borrowed=borrowed), **call
                )
            )

        return replace(self._joined(map(ask, self._routes)), series_uid=volume.series_uid)

    def score_many(
        self,
        items: Iterable[Volume | Found],
        *,
        task: Task | None = None,
        reference: Volume | None = None,
        concurrency: int = 4,
        resume: str | Path | None = None,
    ) -> Generator[Report, None, None]:
        """A report for each item, in order, reading only a few ahead. A bad item fails alone.

        An outage that outlasts `retry_s` is raised. With `resume`, a file, the next run goes on from there.
        """
        scorer = Resuming(self, Path(resume)) if resume else self
        found = map(as_found, items)
        for _, report in score_each(found, scorer, task=task, reference=reference, at_once=concurrency):
            yield report

    def score_files(
        self,
        files: Iterable[str | Path | bytes],
        *,
        modality: str | None = None,
        spacing: Spacing | None = None,
        hu_offset: float | None = None,
        task: Task | None = None,
    ) -> list[Report]:
        """Have the server read the files. They are sent whole, patient identifiers included, but unnamed."""
        sent = [file if isinstance(file, bytes) else Path(file) for file in files]
        options = volume_pb2.FileOptions(
            modality=modality_to_proto(modality),
            spacing=spacing_to_proto(spacing),
            hu_offset=hu_offset,
            task=task_to_proto(task),
        )

        def attempt(stub: Any, **call: Any) -> list[Any]:
            return upload(lambda chunks: list(stub.ScoreFiles(chunks, **call)), file_chunks(sent, options))

        reports = []
        for replies in zip(*(route.scorer(attempt) for route in self._routes), strict=True):
            file = sent[replies[0].file] if replies[0].HasField("file") else None
            report = self._joined(replies)
            reports.append(replace(report, source=str(file) if isinstance(file, Path) else None))
        return reports

    def score_patches(self, patches_hu: ArrayLike) -> NDArray[np.float32]:
        """Decision values (patch, [SKE, SKS]) for (patch, 32, 32) in HU."""
        patches = _patches(patches_hu)
        if len(patches) > PATCHES_PER_REQUEST:
            pieces = np.split(patches, range(PATCHES_PER_REQUEST, len(patches), PATCHES_PER_REQUEST))
            return np.concatenate([*self.stream_patches(pieces)])
        request = pb.ScorePatchesRequest(patches=pixels_to_proto(patches))
        return _decisions(self._own["detectability"](lambda stub, **call: stub.ScorePatches(request, **call)))

    def stream_patches(self, batches: Iterable[ArrayLike]) -> Iterator[NDArray[np.float32]]:
        """`score_patches` of each batch, in order. It reads ahead by a few thousand patches."""
        requests, held = [], 0
        for batch in map(_patches, batches):
            requests.append(pb.ScorePatchesRequest(patches=pixels_to_proto(batch)))
            held += len(batch)
            if held >= PATCHES_PER_STREAM:
                yield from self._stream(requests)
                requests, held = [], 0
        yield from self._stream(requests) if requests else ()

    def score_images(
        self, images: ArrayLike, modality: str, reference: ArrayLike | None = None
    ) -> list[float]:
        """Perceptual scores of (image, row, column) as displayed (0 to 255), with or without a reference."""
        stack = np.asarray(images)
        if stack.ndim != 3 or (reference is not None and np.shape(reference) != stack.shape[1:]):
            raise InvalidInput("the images must be (image, row, column), and a reference (row, column)")
        request = pb.ScoreImagesRequest(
            modality=modality_to_proto(modality),
            rows=stack.shape[1],
            columns=stack.shape[2],
            images=pixels_to_proto(stack),
            reference=None if reference is None else pixels_to_proto(np.asarray(reference)),
        )
        return list(self._own["perceptual"](lambda stub, **call: stub.ScoreImages(request, **call)).scores)

    def preference(self, first: Volume, second: Volume, reference: Volume | None = None) -> float:
        """The probability that a reader prefers `first` to `second`."""
        first, second = _volume(first), _volume(second)
        return self._own["perceptual"](
            lambda stub, **call: upload(stub.Compare, volume_chunks(first, None, reference, second), **call)
        ).first_preferred

    def versions(self) -> dict[str, str]:
        """The version of each bundle that is serving."""
        versions: dict[str, str] = {}
        for route in self._routes:
            reply = route.common(lambda stub, **call: stub.ListModels(pb.ListModelsRequest(), **call))
            versions |= models_of(route.families, models_from_proto(reply.models))
        return versions

    def close(self) -> None:
        for route in self._routes:
            route.replicas.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _joined(self, replies: Iterable[report_pb2.Report]) -> Report:
        """One report from the reply of each route."""
        pairs = zip(self._routes, replies, strict=True)
        return joined([(route.families, report_from_proto(reply)) for route, reply in pairs])

    def _stream(self, requests: list[pb.ScorePatchesRequest]) -> Iterator[NDArray[np.float32]]:
        replies = self._own["detectability"](
            lambda stub, **call: list(stub.StreamPatches(iter(requests), **call))
        )
        return map(_decisions, replies)


def as_found(item: Volume | Found) -> Found:
    return item if isinstance(item, Found) else Found(None, _volume(item))


def _volume(item: object) -> Volume:
    if not isinstance(item, Volume):
        raise InvalidInput(
            f"a {type(item).__name__} is not a Volume; make one with reconiq.reading.read_volume"
        )
    return item


def _patches(patches_hu: ArrayLike) -> NDArray[Any]:
    patches = np.asarray(patches_hu)
    if patches.shape[1:] != (PATCH_PIXELS, PATCH_PIXELS):
        raise InvalidInput(f"patches must be (patch, {PATCH_PIXELS}, {PATCH_PIXELS}), not {patches.shape}")
    return patches


def _decisions(reply: pb.ScorePatchesResponse) -> NDArray[np.float32]:
    return np.frombuffer(reply.decisions, "<f4").reshape(-1, 2)
