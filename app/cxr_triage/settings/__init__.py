"""What an operator can set, each through a `CXR_TRIAGE_*` variable."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from cxr_triage.errors import CxrTriageError
from cxr_triage.parallel import CORES
from cxr_triage.settings.accounts import AccountSettings
from cxr_triage.settings.dashboard import DashboardSettings
from cxr_triage.settings.models import ModelSettings
from cxr_triage.settings.operations import OperationsSettings
from cxr_triage.settings.pacs import PacsSettings
from cxr_triage.settings.review import ReviewSettings
from cxr_triage.settings.work import WorkSettings

PREFIX = "CXR_TRIAGE_"

Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)]


class Settings(
    BaseSettings,
    AccountSettings,
    DashboardSettings,
    ModelSettings,
    OperationsSettings,
    PacsSettings,
    ReviewSettings,
    WorkSettings,
):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, frozen=True)

    data_dir: Folder = Path("data")
    database_url: SecretStr | None = None
    image_store_url: str | None = None
    bundle: Folder | None = None
    # One more than the cores, since a thread spends part of each case waiting for the disk.
    intake_threads: int = Field(default=min(CORES + 1, 8), ge=1)
    max_waiting_uploads: int = Field(default=256, ge=0)
    upload_stall_seconds: float = Field(default=30, gt=0)
    log_level: LogLevel = "info"


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = [f"{PREFIX}{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors()]
        raise CxrTriageError("invalid_setting", " ".join(faults)) from None
