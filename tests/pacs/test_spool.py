import os
from pathlib import Path

import pytest

from reconiq.errors import Misconfigured, Unavailable
from reconiq.pacs.settings import SpoolSettings
from reconiq.pacs.spool import FolderSpool
from reconiq.pacs.spool_s3 import S3Spool
from tests.servers import s3_server


def put(spool, series_uid, instance_uid, content, **options):
    with spool.incoming([content[:3], content[3:]]) as file:
        return spool.put(series_uid, instance_uid, file, **options)


def contents(spool, series_uid):
    with spool.checkout(series_uid) as paths:
        return {path.read_bytes() for path in paths}


def exercise(spool, folder):
    large = os.urandom(12 << 20)  # S3 takes it in parts
    assert spool.names("1.2") == [] and contents(spool, "1.2") == set()
    assert put(spool, "1.2", "1", b"first") and not put(spool, "1.2", "1", b"again")
    listed = spool.names("1.2")
    assert put(spool, "1.2", "../../2", large) and put(spool, "../1.23", "1", b"other")
    assert contents(spool, "1.2") == {b"first", large}
    assert put(spool, "../1.23", "1", b"mended", replace=True)
    spool.put_cover("ab", b"cover")
    assert (spool.cover_names(), spool.cover("ab"), spool.cover("cd")) == (["ab"], b"cover", None)
    assert [path.read_bytes() for path in spool.strays(["1.2"])] == [b"mended"]
    spool.delete_cover("ab")
    assert spool.cover_names() == []
    spool.delete("1.2", listed)
    spool.delete("1.2", listed)
    spool.delete("1.2", [])
    assert contents(spool, "1.2") == {large}
    assert list((folder / "scratch").iterdir()) == []


def test_a_folder(tmp_path):
    exercise(FolderSpool(tmp_path / "spool"), tmp_path / "spool")
    assert [path.name for path in tmp_path.iterdir()] == ["spool"]
    assert (tmp_path / "spool").stat().st_mode & 0o077 == 0


@pytest.mark.long
def test_s3_and_its_outages(tmp_path):
    with s3_server(tmp_path) as server:
        exercise(spool := S3Spool(tmp_path / "local", SpoolSettings(**server.settings)), tmp_path / "local")
        intruder = S3Spool(tmp_path / "local", SpoolSettings(**server.settings | {"s3_secret_key": "wrong"}))
        with pytest.raises(Unavailable, match="credentials"):
            put(intruder, "1.2", "3", b"content")
    for action in (lambda: spool.names("1.2"), lambda: put(spool, "1.2", "3", b"content")):
        with pytest.raises(Unavailable, match="cannot be reached"):
            action()


def test_s3_goes_looking_for_no_credentials(tmp_path):
    with pytest.raises(Misconfigured, match="s3_access_key"):
        S3Spool(tmp_path, SpoolSettings(s3_url="s3://spool", s3_endpoint="http://127.0.0.1:1"))


def test_the_reserve_is_kept_free(tmp_path):
    with pytest.raises(Unavailable, match="full"):
        put(FolderSpool(tmp_path, reserve_mib=2**40), "1.2", "1", b"content")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_only_abandoned_scratch_files_are_swept(tmp_path):
    spool = FolderSpool(tmp_path)
    for name in ("old", "new"):
        (tmp_path / "scratch" / name).touch()
    os.utime(tmp_path / "scratch" / "old", (0, 0))
    spool.sweep()
    assert [path.name for path in (tmp_path / "scratch").iterdir()] == ["new"]


def test_an_image_its_name_and_its_new_folder_are_each_synced_before_it_counts_as_kept(tmp_path, monkeypatch):
    spool, synced, fsync = FolderSpool(tmp_path), [], os.fsync

    def watched(descriptor):
        fsync(descriptor)
        path = Path(f"/proc/self/fd/{descriptor}").readlink()
        synced.append(sorted(path.iterdir()) if path.is_dir() else (path.parent.name, path.read_bytes()))

    monkeypatch.setattr(os, "fsync", watched)
    put(spool, "1.2", "1", b"content")
    [image] = tmp_path.rglob("*.dcm")
    assert synced == [("scratch", b"content"), [image.parent], [image]]
