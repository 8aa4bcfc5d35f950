"""Scoring through the gRPC services."""

from reconiq.borrowed import Borrowed
from reconiq.errors import Misconfigured, ReconiqError, Unavailable
from reconiq.families import FAMILIES
from reconiq.report import Report, Task
from reconiq.rpc.client import Client
from reconiq.rpc.status import Busy
from reconiq.volume import Volume


class RemoteScorer:
    """A worker's scorer, which tells an outage from a series that brings a service down.

    An outage raises `Unavailable`, and the series waits. If the services were up just before the series
    was sent, their failure raises a plain `ReconiqError`, which counts as one of the series' attempts.
    """

    def __init__(self, client: Client) -> None:
        self._client = client

    @property
    def versions(self) -> dict[str, str]:
        """The bundles that are serving. Raises unless every model family is up at its address."""
        versions = self._client.versions()
        for name, family in FAMILIES.items():
            if not set(family.bundles) <= set(versions):
                raise Misconfigured(f"no {name} service is at scoring.address or scoring.{name}")
        return versions

    def score(
        self,
        volume: Volume,
        *,
        task: Task | None = None,
        reference: Volume | None = None,
        borrowed: Borrowed | None = None,
    ) -> Report:
        _ = self.versions
        try:
            return self._client.score(volume, task=task, reference=reference, borrowed=borrowed)
        except Busy:
            raise
        except Unavailable as error:
            raise ReconiqError(
                f"a scoring service was up, and then failed on this series: {error}"
            ) from error
