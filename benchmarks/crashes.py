"""Kill the node at random moments of receiving and scoring, then account for every acknowledged image.

python -m benchmarks.crashes [KILLS]
"""

import json
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from reconiq.database.engine import Database
from reconiq.fleet.query import Query
from reconiq.fleet.store import ResultStore
from reconiq.pacs.backlog import Backlog
from tests.node.nodes import Node
from tests.pacs.sending import images, send
from tests.servers import eventually


def run(folder: Path, kills: int = 100, seed: int = 0) -> dict:
    """Half the series that a kill cuts short are sent again, and half are abandoned, as by a poor sender."""
    chance = random.Random(seed)
    acknowledged, unfinished, moments = defaultdict(set), [], Counter()

    def keep_sending():
        while True:
            series = unfinished.pop() if unfinished else images(6, pixels=256, seed=chance.randrange(4))
            statuses = send(node.dicom_port, series)
            for image, status in zip(series, statuses, strict=True):
                if status == 0:
                    acknowledged[image.SeriesInstanceUID].add(image.SOPInstanceUID)
            if None in statuses:
                moments["receiving"] += 0 in statuses
                unfinished.extend([series] * chance.randrange(2))
                return

    node = Node(folder, "gateway", "worker", settings={"quiet_seconds": 0.2})
    with node, ThreadPoolExecutor(1) as sender:
        database = Database(node.data_dir / "reconiq.db")
        backlog = Backlog(database)
        for _ in range(kills):
            stores, sending = node.metric("reconiq_dicom_stores_total"), sender.submit(keep_sending)
            eventually(lambda stores=stores: node.metric("reconiq_dicom_stores_total") > stores)
            time.sleep(chance.uniform(0, 0.8))
            node.kill()
            sending.result()
            moments["scoring"] += backlog.counts().scoring > 0
            node.start()
        eventually(lambda: node.metric("reconiq_series") == backlog.counts().quarantined, 1200)

    current = defaultdict(list)
    for result in ResultStore(database).find(Query()):
        current[result.series_uid].append(result.report)
    reasons = {entry.series_uid: entry.reason for entry in backlog.quarantined(len(acknowledged))}
    scored = {
        uid
        for uid, instances in acknowledged.items()
        if len(current[uid]) == 1 and current[uid][0].measures and current[uid][0].slices >= len(instances)
    }
    return {
        "kills": kills,
        "kills_part_way_through_a_series": moments["receiving"],
        "kills_with_a_series_claimed": moments["scoring"],
        "acknowledged_images": sum(map(len, acknowledged.values())),
        "series": len(acknowledged),
        "series_with_one_whole_result": len(scored),
        "quarantined": dict(Counter(reasons.values())),
        "unaccounted_series": sorted(acknowledged.keys() - scored - {uid for uid in reasons if reasons[uid]}),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        outcome = run(Path(scratch), *map(int, sys.argv[1:]))
    print(json.dumps(outcome, indent=1))
    sys.exit(bool(outcome["unaccounted_series"]))
