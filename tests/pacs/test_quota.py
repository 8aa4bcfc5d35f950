"""A spool whose limit is less than its disk, against `du`."""

import os
import random
import shutil
import subprocess

from reconiq.pacs import quota
from reconiq.pacs.quota import Quota
from tests.programs import program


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
