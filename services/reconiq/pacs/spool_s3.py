"""The spool in an S3 bucket. Objects pass through a local scratch folder on their way in and out."""

import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, BinaryIO

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store

from reconiq.errors import Misconfigured, Unavailable
from reconiq.pacs.settings import SpoolSettings
from reconiq.pacs.spool import COVERS, LAYOUT, Spool, disk_errors, name_of
from reconiq.trust import UNTRUSTED, authorities

_DOWNLOADS = 8  # images of one series that are fetched at once
# A proxy set for the internet must not carry patients' scans. The library ignores HTTP_PROXY and its like only when
# it is given a proxy of its own, so it is given one that every name and address bypasses.
_NO_PROXY = {"proxy_url": "http://127.0.0.1:0", "proxy_excludes": "*,0.0.0.0/0,::/0"}


class S3Spool(Spool):
    def __init__(self, folder: Path, settings: SpoolSettings, ca_file: Path | None = None) -> None:
        config: Any = {"endpoint": settings.s3_endpoint, "region": settings.s3_region}
        if settings.s3_access_key and settings.s3_secret_key:
            config["access_key_id"] = settings.s3_access_key.get_secret_value()
            config["secret_access_key"] = settings.s3_secret_key.get_secret_value()
        elif not settings.s3_ambient_credentials:  # The library would otherwise ask a metadata service.
            raise Misconfigured(
                "S3 needs spool.s3_access_key and spool.s3_secret_key, or spool.s3_ambient_credentials"
            )
        super().__init__(folder, settings.reserve_mib, settings.limit_mib)
        client: Any = {
            "allow_http": str(settings.s3_endpoint).startswith("http:"),
            "timeout": "10m",
            **_NO_PROXY,
        }
        if ca_file:
            client["root_certificate"] = authorities(ca_file)
        self._store = S3Store.from_url(
            f"{str(settings.s3_url).rstrip('/')}/{LAYOUT}",
            config={name: value for name, value in config.items() if value},  # type: ignore[arg-type]
            client_options=client,
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
        )

    def put(self, series_key: str, instance_uid: str, file: BinaryIO, *, replace: bool = False) -> bool:
        path = f"{name_of(series_key)}/{name_of(instance_uid)}.dcm"
        with _s3_errors():
            if fresh := replace or not self._holds(path):
                self._store.put(path, Path(file.name))
        return fresh

    def names(self, series_key: str) -> list[str]:
        with _s3_errors():
            return sorted(Path(each["path"]).name for each in self._store.list(name_of(series_key)).collect())

    @contextmanager
    def checkout(self, series_key: str) -> Iterator[list[Path]]:
        with self._downloaded([f"{name_of(series_key)}/{name}" for name in self.names(series_key)]) as paths:
            yield paths

    def delete(self, series_key: str, names: list[str]) -> None:
        with _s3_errors():
            self._store.delete([f"{name_of(series_key)}/{name}" for name in names])

    def strays(self, known_keys: Iterable[str]) -> Iterator[Path]:
        with _s3_errors():
            held = self._store.list_with_delimiter()["common_prefixes"]
            for prefix in set(held) - {COVERS, *map(name_of, known_keys)}:
                with self._downloaded(
                    [each["path"] for each in self._store.list(prefix).collect()[:1]]
                ) as paths:
                    yield from paths

    def put_cover(self, name: str, content: bytes) -> None:
        with _s3_errors():
            self._store.put(f"{COVERS}/{name}", content)

    def cover(self, name: str) -> bytes | None:
        with _s3_errors(), suppress(FileNotFoundError):
            return bytes(self._store.get(f"{COVERS}/{name}").bytes())
        return None

    def cover_names(self) -> list[str]:
        with _s3_errors():
            return [Path(each["path"]).name for each in self._store.list(COVERS).collect()]

    def delete_cover(self, name: str) -> None:
        with _s3_errors():
            self._store.delete(f"{COVERS}/{name}")

    def _holds(self, key: str) -> bool:
        """Whether the object exists. We ask, because not every S3 store honours a conditional write."""
        try:
            self._store.head(key)
        except FileNotFoundError:
            return False
        return True

    @contextmanager
    def _downloaded(self, keys: list[str]) -> Iterator[list[Path]]:
        with disk_errors():
            scratch = tempfile.TemporaryDirectory(dir=self._scratch)

        def download(key: str) -> Path:
            path = Path(scratch.name, Path(key).name)
            with _s3_errors(), path.open("wb") as file:
                file.writelines(self._store.get(key))
            return path

        with scratch:
            with ThreadPoolExecutor(_DOWNLOADS, thread_name_prefix="s3") as pool:
                paths = list(pool.map(download, keys))
            yield paths


@contextmanager
def _s3_errors() -> Iterator[None]:
    try:
        yield
    except (PermissionDeniedError, UnauthenticatedError) as error:
        raise Unavailable("the S3 store refuses the spool's credentials") from error
    except FileNotFoundError as error:
        raise Unavailable("the spool's bucket, or an image in it, does not exist") from error
    except OSError as error:
        raise Unavailable(f"the spool cannot be used: {error.strerror or 'the transfer failed'}") from error
    except BaseError as error:
        if "InvalidCertificate" in str(error):
            raise Unavailable(f"the S3 store cannot be reached ({UNTRUSTED})") from error
        raise Unavailable("the S3 store cannot be reached, or is full") from error
