"""Kill the node at random moments of receiving and scoring, then account for every acknowledged image.

python -m benchmarks.crashes [KILLS [SEED]]

Every series that is sent is sound, so the run fails if one is lost or ends in quarantine. After every 200
kills the node is left to catch up, and the account so far is printed. SIGTERM ends the killing early.
"""

import json
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.forked import ForkedNode
from reconiq.database.engine import Database
from reconiq.fleet.exams import ExamSeries
from reconiq.fleet.query import Query
from reconiq.fleet.store import ResultStore
from reconiq.pacs.backlog import Backlog, State
from tests.pacs.sending import images, send
from tests.servers import eventually

SLICES = 6
KILLS_PER_ACCOUNT = 200


def run(
    folder: Path, kills: int = 1000, seed: int = 0, stop: threading.Event | None = None
) -> Iterator[dict]:
    """The node is sent one series after each start, and killed while it receives or scores it, alternately.

    Half the series that a kill cuts short are sent again, and half are abandoned, as by a poor sender.
    Each account that is yielded covers the whole run so far.
    """
    chance = random.Random(seed)
    acknowledged, unfinished, moments = defaultdict(set), [], Counter()

    def deliver(series):
        statuses = send(node.dicom_port, series)
        for image, status in zip(series, statuses, strict=True):
            if status == 0:
                acknowledged[image.SeriesInstanceUID].add(image.SOPInstanceUID)
        if None in statuses:
            moments["receiving"] += 1
            unfinished.extend([series] * chance.randrange(2))

    def lasts_s(condition):
        started = time.monotonic()
        while not condition():
            assert time.monotonic() < started + 600
            time.sleep(0.005)
        return time.monotonic() - started

    def phase(series):
        entry = backlog.entry(ExamSeries(series[0].StudyInstanceUID, series[0].SeriesInstanceUID).key)
        return entry and entry.state

    def interrupt(series, *, scoring):
        """Start sending, and return at a random moment of the series' receiving or scoring.

        The moment is drawn from how long that phase has lately taken. It is never later than the phase's end.
        """
        sending = sender.submit(deliver, series)
        if scoring:
            sending.result()
            lasts_s(lambda: phase(series) != State.WAITING)
        else:
            lasts_s(lambda: sending.done() or phase(series))
        ended = (lambda: phase(series) != State.SCORING) if scoring else sending.done
        deadline = time.monotonic() + chance.uniform(0, 1.2 * span_s[scoring])
        took_s = lasts_s(lambda: ended() or time.monotonic() > deadline)
        span_s[scoring] = took_s if ended() else span_s[scoring] * 1.15
        return sending

    node = ForkedNode(folder, "gateway", "worker", settings={"quiet_seconds": 0.2})
    span_s = {False: 0.1, True: 0.5}
    with node, ThreadPoolExecutor(1) as sender:
        database = Database(node.data_dir / "reconiq.db")
        backlog = Backlog(database)
        for life in range(kills):
            series = unfinished.pop() if unfinished else images(SLICES, pixels=256, seed=life % 4)
            sending = interrupt(series, scoring=life % 2 == 1)
            node.kill()
            moments["any"] += 1
            moments["scoring"] += phase(series) == State.SCORING
            sending.result()
            node.start()
            last = life + 1 == kills or (stop and stop.is_set())
            if last or (life + 1) % KILLS_PER_ACCOUNT == 0:
                eventually(lambda: node.metric("reconiq_series") == backlog.counts().quarantined, 1200)
                yield _account(database, acknowledged, moments)
            if last:
                return


def _account(database: Database, acknowledged: dict[str, set[str]], moments: Counter) -> dict:
    current = defaultdict(list)
    for result in ResultStore(database).find(Query()):
        current[result.series_uid].append(result.report)
    reasons = {entry.series_uid: entry.reason for entry in Backlog(database).quarantined(len(acknowledged))}
    scored = {
        uid
        for uid, instances in acknowledged.items()
        if len(current[uid]) == 1 and current[uid][0].measures and current[uid][0].slices >= len(instances)
    }
    return {
        "kills": moments["any"],
        "kills_while_receiving_the_series": moments["receiving"],
        "kills_while_scoring_it": moments["scoring"],
        "acknowledged_images": sum(map(len, acknowledged.values())),
        "series": len(acknowledged),
        "series_with_one_whole_result": len(scored),
        "quarantined": dict(Counter(reasons.values())),
        "unaccounted_series": sorted(acknowledged.keys() - scored - {uid for uid in reasons if reasons[uid]}),
    }


if __name__ == "__main__":
    enough = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: enough.set())
    with tempfile.TemporaryDirectory() as scratch:
        for outcome in run(Path(scratch), *map(int, sys.argv[1:]), stop=enough):
            print(json.dumps(outcome, indent=1), flush=True)
    sys.exit(bool(outcome["unaccounted_series"] or outcome["quarantined"]))
