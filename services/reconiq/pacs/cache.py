"""Scores kept in Redis by content and model version, so that the same voxels are scored once."""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import redis
from prometheus_client import Counter

from reconiq.borrowed import Borrowed
from reconiq.pacs.remote import RemoteScorer
from reconiq.report import Report, Task
from reconiq.rpc.resume import fingerprint, fits_fingerprint
from reconiq.scoring.live import LiveScorer
from reconiq.volume import Volume

LOOKUPS = Counter("reconiq_cache_lookups", "Looks in the score cache.", ["outcome"])
_HITS, _MISSES = LOOKUPS.labels("hit"), LOOKUPS.labels("miss")


class CachedScorer:
    """While Redis is down, every series is simply scored. Neither the keys nor the values hold a UID."""

    def __init__(self, scorer: LiveScorer | RemoteScorer, client: redis.Redis, lifetime: timedelta) -> None:
        self._scorer, self._client, self._lifetime = scorer, client, lifetime

    def score(
        self,
        volume: Volume,
        *,
        task: Task | None = None,
        reference: Volume | None = None,
        borrowed: Borrowed | None = None,
    ) -> Report:
        versions = self._scorer.versions
        key = f"reconiq:score:{fingerprint(volume, task, reference, versions, borrowed)}"
        with suppress(redis.RedisError):
            if isinstance(cached := self._client.get(key), bytes):
                _HITS.inc()
                return replace(Report.from_json(json.loads(cached)), series_uid=volume.series_uid)
        _MISSES.inc()
        report = self._scorer.score(volume, task=task, reference=reference, borrowed=borrowed)
        if fits_fingerprint(report, versions):
            value = json.dumps(replace(report, series_uid=None).to_json(evidence=True))
            with suppress(redis.RedisError):
                self._client.set(key, value, px=self._lifetime)
        return report
