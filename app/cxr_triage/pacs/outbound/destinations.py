"""The systems that results go to, as the peers file names them under `[[destinations]]`.

Validate with `context={"folder": ...}` so that a relative path starts at the file's own folder.
"""

import base64
import ssl
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    StringConstraints,
    ValidationInfo,
    model_validator,
)

from cxr_triage.cases.intake import Door

DicomObject = Literal["report", "capture"]
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"


def _find_file(path: Path, info: ValidationInfo) -> Path:
    found = Path((info.context or {}).get("folder", ""), path.expanduser()).absolute()
    if not found.is_file():
        raise ValueError(f"there is no file {found}")
    return found


def _check_url(url: AnyHttpUrl) -> AnyHttpUrl:
    if url.username or url.password:
        raise ValueError("give `username` and `password` on their own, not in the URL")
    return url


def decode_webhook_secret(secret: SecretStr) -> bytes:
    try:
        key = base64.b64decode(secret.get_secret_value().removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if not 24 <= len(key) <= 64:
        raise ValueError("must be 24 to 64 random bytes in base64: try `openssl rand -base64 32`")
    return key


def _check_webhook_secret(secret: SecretStr) -> SecretStr:
    decode_webhook_secret(secret)
    return secret


def _check_header_value(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value()
    if not (text and text.isascii() and text.isprintable() and " " not in text):
        raise ValueError("must be the token alone, without `Bearer` or spaces")
    return secret


ExistingFile = Annotated[Path, AfterValidator(_find_file)]
Url = Annotated[AnyHttpUrl, AfterValidator(_check_url)]
Host = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9_.:-]{1,253}$")]
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
Port = Annotated[int, Field(ge=1, le=65535)]
# PS3.5 6.2: up to 16 characters of ASCII, without a backslash.
AeTitle = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[ -\[\]-~]{1,16}$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class ClientTls(Section):
    """The peer's certificate and host name are always checked."""

    ca_file: ExistingFile | None = None  # Without it, the system's authorities.
    certificate_file: ExistingFile | None = None
    key_file: ExistingFile | None = None

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        if self.key_file and not self.certificate_file:
            raise ValueError("`key_file` needs `certificate_file`")
        try:
            self.build_context()
        except OSError as error:
            raise ValueError(f"the TLS files are not PEM, or do not match: {error}") from None
        return self

    def build_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca_file)
        if self.certificate_file:
            # With no password given, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(self.certificate_file, self.key_file, password="")
        return context


class OAuthClient(Section):
    """The client credentials grant (RFC 6749 4.4)."""

    token_url: Url
    client_id: str
    client_secret: SecretStr
    scope: str | None = None


class HttpPeer(Section):
    url: Url
    username: str | None = None
    password: SecretStr | None = None
    token: Annotated[SecretStr, AfterValidator(_check_header_value)] | None = None
    oauth: OAuthClient | None = None
    tls: ClientTls | None = None

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("`username` and `password` go together")
        if sum(way is not None for way in (self.username, self.token, self.oauth)) > 1:
            raise ValueError("give only one of `username`, `token` and `oauth`")
        if self.tls and self.url.scheme != "https":
            raise ValueError("`tls` needs an https URL")
        return self

    @property
    def address(self) -> str:
        """Without the path and query, which may hold a secret."""
        return f"{self.url.scheme}://{self.url.host}:{self.url.port}"


class SocketPeer(Section):
    host: Host
    port: Port
    tls: ClientTls | None = None

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"


class _Destination(Section):
    # Deliveries are kept under the name, so it must outlive a change of address.
    name: Name
    # False sends only radiologists' verdicts.
    preliminary: bool = True
    # A patient's CD or a folder of old studies comes by batch or upload. Its patient ids may be
    # another hospital's, and would file a result under whoever has that id here.
    doors: frozenset[Door] = Field(
        default=frozenset({"api", "stow", "cstore", "fetch"}), min_length=1
    )
    timeout_seconds: float = Field(default=30, gt=0, le=300)


class _DicomDestination(_Destination):
    objects: frozenset[DicomObject] = Field(default=frozenset({"report", "capture"}), min_length=1)


class CStoreDestination(_DicomDestination, SocketPeer):
    kind: Literal["cstore"]
    ae_title: AeTitle
    calling_ae_title: AeTitle = "CXR_TRIAGE"


class StowDestination(_DicomDestination, HttpPeer):
    """`url` is the DICOMweb root, without `/studies`."""

    kind: Literal["stow"]


class FhirDestination(_Destination, HttpPeer):
    """`url` is the server's base. The systems are those of the site's own identifiers."""

    kind: Literal["fhir"]
    patient_id_system: str | None = Field(default=None, pattern=r"^[a-z]+:\S+$")
    # The Issuer of Patient ID that `patient_id_system` stands for, where images name one.
    issuer_of_patient_id: str | None = None
    accession_system: str | None = Field(default=None, pattern=r"^[a-z]+:\S+$")


class Hl7Destination(_Destination, SocketPeer):
    kind: Literal["hl7"]
    sending_application: str = "CXR_TRIAGE"
    sending_facility: str = ""
    receiving_application: str = ""
    receiving_facility: str = ""
    # For PID-3, where the image has no Issuer of Patient ID.
    assigning_authority: str = ""
    character_set: Literal["UNICODE UTF-8", "8859/1", "ASCII"] = "UNICODE UTF-8"
    processing_id: Literal["P", "T", "D"] = "P"


class WebhookDestination(_Destination, HttpPeer):
    kind: Literal["webhook"]
    secret: Annotated[SecretStr, AfterValidator(_check_webhook_secret)]
    # A chat or paging service need not learn who the patient is.
    identify_patient: bool = False
    doors: frozenset[Door] = Field(default=frozenset(get_args(Door)), min_length=1)


Destination = Annotated[
    CStoreDestination | StowDestination | FhirDestination | Hl7Destination | WebhookDestination,
    Field(discriminator="kind"),
]


def _check_names(destinations: tuple[Destination, ...]) -> tuple[Destination, ...]:
    for name, count in Counter(destination.name for destination in destinations).items():
        if count > 1:
            raise ValueError(f"{count} destinations are named {name}")
    return destinations


Destinations = Annotated[tuple[Destination, ...], AfterValidator(_check_names)]
