"""What the servicers of one server share: the models, the threads that run them, and room for uploads."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from prometheus_client import Gauge

from reconiq.cores import usable_cores
from reconiq.errors import InvalidInput
from reconiq.rpc.batcher import Batcher
from reconiq.rpc.scratch import Scratch
from reconiq.rpc.settings import GrpcSettings
from reconiq.rpc.status import Busy
from reconiq.rpc.threads import Threads
from reconiq.rpc.uploads import FileUpload, VolumeUpload
from reconiq.scoring.live import LiveScorer

T = TypeVar("T")
Upload = TypeVar("Upload", VolumeUpload, FileUpload)
UPLOADS = Gauge("reconiq_grpc_uploads_in_progress", "Series that are arriving, waiting or being scored.")
_FEWEST_CATALOGUES = 4


class Backend:
    """`alone()` says whether the server has only one call in progress."""

    def __init__(self, settings: GrpcSettings, scorer: LiveScorer, alone: Callable[[], bool]) -> None:
        self.scorer = scorer
        self.stopping = False
        self._settings, self._alone = settings, alone
        self._uploads = 0
        # Short requests have a pool of their own, so that a few patches never queue behind whole series.
        self._series_pool = Threads(usable_cores(), "series")
        self._request_pool = Threads(usable_cores(), "requests")
        self._disk_pool = Threads(usable_cores(), "uploads")
        # The headers of uploaded files stay in memory until the last of their series has been scored.
        self.catalogues = asyncio.Semaphore(max(_FEWEST_CATALOGUES, usable_cores()))
        self.batcher = Batcher(self.run, usable_cores(), alone)

    def run(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """Queue a short piece of work."""
        return self._request_pool.run(work, *arguments)

    async def in_turn(self, work: Callable[[], T]) -> T:
        """Queue work on a whole series."""
        return await self._series_pool.run(work)

    @asynccontextmanager
    async def received(self, kind: type[Upload], chunks: AsyncIterator[Any]) -> AsyncIterator[Upload]:
        """The whole upload, which can be read until the block ends."""
        settings = self._settings
        if self._uploads >= settings.max_uploads:
            raise Busy(f"the server already has {settings.max_uploads} series in hand; try again")
        scratch = Scratch(settings.scratch_dir, settings.max_upload_mib)
        self._uploads += 1
        try:
            with UPLOADS.track_inprogress():
                upload = kind(scratch)
                while (chunk := await self._next(chunks)) is not None:
                    if self._alone():  # No other call waits for the loop, so the hand-over is saved.
                        upload.add(chunk)
                    else:
                        await self._disk_pool.run(upload.add, chunk)
                yield upload
        finally:
            self._uploads -= 1
            # Freeing a large file takes the system a while, which neither the reply nor other calls wait for.
            asyncio.get_running_loop().run_in_executor(None, scratch.file.close)

    async def _next(self, chunks: AsyncIterator[T]) -> T | None:
        try:
            async with asyncio.timeout(self._settings.idle_seconds):
                return await anext(chunks, None)
        except TimeoutError:
            raise InvalidInput(f"the upload stalled for {self._settings.idle_seconds:g} s") from None

    def close(self) -> None:
        for pool in self._series_pool, self._request_pool, self._disk_pool:
            pool.close()
