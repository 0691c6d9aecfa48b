import ssl
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    FilePath,
    HttpUrl,
    SecretStr,
    ValidationInfo,
    field_validator,
)

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


def parse_origin(url: str) -> str:
    parsed = HttpUrl(url)
    if parsed.path != "/" or parsed.query or parsed.fragment or parsed.username:
        raise ValueError("give a scheme, host and port alone, such as https://cxr.example.org")
    return str(parsed).rstrip("/")


def require_tls(url: str) -> str:
    """Secrets and signing keys cross a network only under TLS."""
    if HttpUrl(url).scheme != "https" and urlsplit(url).hostname not in LOOPBACK_HOSTS:
        raise ValueError("it must start with https://, unless it is on this machine")
    return url


def _check_certificates(path: Path) -> Path:
    try:
        ssl.create_default_context(cafile=path)
    except OSError:
        raise ValueError("it is not a readable file of PEM certificates") from None
    return path


def split_list(text: str) -> list[str]:
    """At commas, unless they belong to the values, as in `CN=Readers,DC=example`."""
    separator = ";" if ";" in text or "=" in text else ","
    return [part.strip() for part in text.split(separator) if part.strip()]


class AccountSettings(BaseModel):
    public_url: Annotated[str, AfterValidator(parse_origin)] | None = None
    session_idle_minutes: float = Field(default=30, ge=1, le=43_200)
    session_max_hours: float = Field(default=12, ge=0.1, le=720)

    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scopes: str = "openid profile email"
    oidc_role_claim: str = "groups"
    oidc_admins: str = ""
    oidc_radiologists: str = ""
    oidc_other_hosts: str = ""
    oidc_ca_file: Annotated[FilePath, AfterValidator(_check_certificates)] | None = None
    # Last, since its check reads the fields above.
    oidc_issuer: Annotated[str, AfterValidator(require_tls)] | None = None

    @field_validator("oidc_issuer")
    @classmethod
    def _check_complete(cls, issuer: str | None, info: ValidationInfo) -> str | None:
        for names in (["public_url"], ["oidc_client_id"], ["oidc_admins", "oidc_radiologists"]):
            if issuer and not any(info.data.get(name) for name in names):
                needed = " or ".join(f"CXR_TRIAGE_{name.upper()}" for name in names)
                raise ValueError(f"single sign-on also needs {needed}")
        return issuer
