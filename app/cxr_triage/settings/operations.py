from pathlib import Path

from pydantic import BaseModel, Field, SecretStr


class OperationsSettings(BaseModel):
    tls_cert_file: Path | None = None
    tls_key_file: Path | None = None
    trusted_proxies: str = "127.0.0.1,::1"
    stop_seconds: int = Field(default=30, ge=0)
    metrics_key: SecretStr | None = Field(default=None, min_length=32)
    retention_days: int | None = Field(default=None, ge=1, le=36_500)
