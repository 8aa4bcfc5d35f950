"""A spool whose limit is less than its disk, against `du`."""

import os
import random
import shutil
import subprocess

from reconiq.pacs import quota
from reconiq.pacs.quota import Quota
from tests.node.alerting import assert_fires_and_clears, scrape
from tests.node.nodes import Node
from tests.pacs.sending import images, send
from tests.programs import program
from tests.servers import eventually


def test_the_count_follows_every_kind_of_change(tmp_path, monkeypatch):
    monkeypatch.setattr(quota, "_REUSE_FACTOR", 0)
    (scratch := tmp_path / "scratch").mkdir()
    space, chance, past = Quota(tmp_path, scratch, limit_mib=64), random.Random(1), 10**9
    for step in range(150):
        series = tmp_path / "v1" / str(chance.randrange(4))
        series.mkdir(parents=True, exist_ok=True)
        match chance.choice(["grow", "grow", "put", "put", "delete", "age"]):
            case "grow":
                with (scratch / "arriving").open("ab") as file:
                    file.write(chance.randbytes(chance.randrange(50_000)))
            case "put":
                (scratch / "arriving").touch()
                (scratch / "arriving").replace(series / f"{chance.randrange(3)}.dcm")
            case "delete":
                shutil.rmtree(series)
            case "age":
                for folder, *_ in os.walk(tmp_path):
                    os.utime(folder, (past + step, past + step))
        files = [os.devnull, *(path for path in tmp_path.rglob("*") if path.is_file())]
        total = subprocess.check_output([program("du"), "-cB1", *files]).split()[-2]
        assert space.free_bytes() == (64 << 20) - int(total)


def test_a_limit_beyond_the_disk_adds_no_room(tmp_path):
    disk = shutil.disk_usage(tmp_path)
    for limit_mib in (None, 2**40):
        space = Quota(tmp_path, tmp_path, limit_mib)
        assert space.free_bytes() <= space.total_bytes == disk.total


def test_a_node_refuses_images_short_of_its_limit_and_takes_them_again_once_there_is_room(tmp_path):
    with Node(tmp_path, "gateway", settings={"spool.limit_mib": 10}) as node:
        assert node.metric("reconiq_spool_room_bytes") == 9 << 20  # A tenth is kept in reserve.
        assert send(node.dicom_port, images(1)) == [0]
        before = scrape(node)
        (filler := node.data_dir / "spool/scratch/filler").write_bytes(os.urandom(9 << 20))
        eventually(lambda: node.metric("reconiq_spool_room_bytes") == 0)
        assert send(node.dicom_port, images(1)) == [0xA700]
        during = scrape(node)
        filler.unlink()
        eventually(lambda: node.metric("reconiq_spool_room_bytes") > 8 << 20)
        assert send(node.dicom_port, images(1)) == [0]
        assert_fires_and_clears("ReconiqImagesRefused", before, during, scrape(node))
