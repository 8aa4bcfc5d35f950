"""Scoring through the gRPC services."""

from reconiq.errors import ReconiqError, Unavailable
from reconiq.report import Report, Task
from reconiq.rpc.client import Client
from reconiq.rpc.status import Busy
from reconiq.volume import Volume


class RemoteScorer:
    """Tells an outage, which raises `Unavailable`, from a series that brings a service down."""

    def __init__(self, client: Client) -> None:
        self._client = client

    @property
    def versions(self) -> dict[str, str]:
        return self._client.versions()

    def score(self, volume: Volume, *, task: Task | None = None, reference: Volume | None = None) -> Report:
        self._client.versions()
        try:
            return self._client.score(volume, task=task, reference=reference)
        except Busy:
            raise
        except Unavailable as error:
            raise ReconiqError(
                f"a scoring service was up, and then failed on this series: {error}"
            ) from error
