"""Keep a node's data folder as this release writes it: `python -m tests.releases.make`.

Run it once for each release. Everything in it comes from synthetic scans.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from importlib.metadata import version
from pathlib import Path

from reconiq.database.engine import Database
from reconiq.ranking.store import RankingStore
from reconiq.ranking.vote import Choice, Vote
from reconiq.synthetic.chest import chest_volume
from reconiq.synthetic.dicom import datasets, write_series
from tests.node.nodes import Node
from tests.pacs.sending import SCANNER, images, send
from tests.programs import reconiq
from tests.ranking.pairs import add_pairs
from tests.releases.contents import contents, decisions
from tests.servers import eventually


def exams():
    """A scanner whose dose falls after its baseline is learnt. They are recent, so the alert is live."""
    for exam in range(24):
        at = datetime.now() - timedelta(hours=24 - exam)
        made = replace(SCANNER, acquired_at=at.isoformat(timespec="seconds"))
        dose = 1 if exam < 20 else 0.3
        yield from datasets(chest_volume(slices=2, pixels=256, dose=dose, seed=exam, acquisition=made))


def promote_a_bundle(scratch, data_dir):
    for patient in range(6):
        scan = chest_volume(slices=1, pixels=384, seed=patient)
        write_series(scan, scratch / "scans" / str(patient), PatientID=f"SYNTHETIC{patient}")
    options = ["--steps", 150, "--labels", 300, "--version", "site-1", "--source", "Synthetic chests=CC0"]
    reconiq("train", "detectability", "scans", "--out", "bundle", *options, cwd=scratch, check=True)
    reconiq("models", "promote", scratch / "bundle", "--data-dir", data_dir, check=True)


def make(scratch):
    (release := scratch / "release").mkdir()
    with Node(scratch, name="release/node", settings={"spool.retention_hours": 0}) as node:
        assert set(send(node.dicom_port, list(exams()))) == {0}
        eventually(lambda: not any(node.data_dir.rglob("*.dcm")))
        node.stop()
    with Node(scratch, "gateway", name="release/node") as node:
        owed = images(2, pixels=256)
        assert send(node.dicom_port, owed) == [0, 0]
        node.stop()
    node.log.unlink()
    promote_a_bundle(scratch, node.data_dir)
    ranking = RankingStore(database := Database(node.data_dir / "reconiq.db"))
    for pair, choice in zip(add_pairs(ranking, 3), Choice, strict=True):
        ranking.cast([Vote(f"ballot-{choice}", pair.id, "rater 1", choice is Choice.RIGHT, choice, None)])

    held = contents(node.data_dir)
    assert held["alerts"] and held["charts"]
    facts = {"contents": held, "owed": owed[0].SeriesInstanceUID, "decisions": decisions(node.data_dir)}
    (release / "facts.json").write_text(json.dumps(facts, indent=1))
    database.close()
    with closing(sqlite3.connect(node.data_dir / "reconiq.db")) as connection:
        connection.execute("VACUUM")
    return release


if __name__ == "__main__":
    archive = Path(__file__).with_name(version("reconiq"))
    assert not Path(f"{archive}.zip").exists(), "a release's files are never replaced"
    with tempfile.TemporaryDirectory() as name:
        print(shutil.make_archive(str(archive), "zip", make(Path(name))))
