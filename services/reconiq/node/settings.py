"""Every setting of `reconiq serve`. Each package describes its own section."""

from enum import StrEnum
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, FilePath

from reconiq.database.settings import DatabaseSettings
from reconiq.families import FAMILIES
from reconiq.fleet.drift.settings import DriftSettings
from reconiq.pacs.reports.settings import ReportSettings
from reconiq.pacs.settings import DicomSettings, RedisSettings, SpoolSettings, WorkerSettings
from reconiq.rpc.settings import ClientSettings, GrpcSettings
from reconiq.web.settings import WebSettings


class Role(StrEnum):
    """A job that a process can do. Each model family is a role, under its own name."""

    _ignore_ = "family"

    GATEWAY = "gateway"
    WORKER = "worker"
    for family in FAMILIES:
        vars()[family.upper()] = family
    WEB = "web"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    role: list[Role] = Field(
        list(Role), min_length=1, description=f"Any of gateway, worker, {', '.join(FAMILIES)} and web."
    )
    data_dir: Path = Field(Path("reconiq-data"), description="Holds the database, spool and promoted models.")
    quiet_seconds: float = Field(
        30, ge=0, le=86400, description="A series is complete once no image of it has come for this long."
    )
    ca_file: FilePath | None = Field(
        None, description="A certificate authority to trust for S3, DICOMweb and the webhook."
    )
    device: str = Field("cpu", description="`cpu`, `cuda` or `cuda:N`.")
    log_level: LogLevel = Field(LogLevel.INFO, description="`debug`, `info`, `warning` or `error`.")

    dicom: DicomSettings = DicomSettings.model_validate({})
    http: WebSettings = WebSettings.model_validate({})
    grpc: GrpcSettings = GrpcSettings.model_validate({})
    spool: SpoolSettings = SpoolSettings.model_validate({})
    worker: WorkerSettings = WorkerSettings.model_validate({})
    drift: DriftSettings = DriftSettings.model_validate({})
    reports: ReportSettings = ReportSettings.model_validate({})
    database: DatabaseSettings = DatabaseSettings.model_validate({})
    redis: RedisSettings = RedisSettings.model_validate({})
    scoring: ClientSettings | None = None

    @property
    def spool_folder(self) -> Path:
        return self.spool.folder or self.data_dir / "spool"

    @property
    def families(self) -> list[str]:
        """The model families that this process serves over gRPC."""
        return [family for family in FAMILIES if family in self.role]
