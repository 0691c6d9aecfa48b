"""The peers file: who may call, which archives are fetched from, and where results go."""

import ssl
import tomllib
from collections import Counter
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, IPvAnyAddress, ValidationError, model_validator

from cxr_triage.errors import CxrTriageError
from cxr_triage.pacs.outbound.destinations import (
    AeTitle,
    ClientTls,
    Destinations,
    ExistingFile,
    HttpPeer,
    Name,
    Port,
    Section,
)
from cxr_triage.settings import Settings


def _parse_network(text: object) -> IPv4Network | IPv6Network:
    try:
        return ip_network(str(text).strip(), strict=False)
    except ValueError:
        raise ValueError("must be an IP address, or a network such as 10.1.2.0/24") from None


Network = Annotated[IPv4Network | IPv6Network, BeforeValidator(_parse_network)]
Networks = Annotated[
    tuple[Network, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class ServerTls(ClientTls):
    """The same files, for the other end. With `ca_file`, callers must show what it signed."""

    certificate_file: ExistingFile

    def build_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.ca_file)
        context.verify_mode = ssl.CERT_REQUIRED if self.ca_file else ssl.CERT_NONE
        context.load_cert_chain(self.certificate_file, self.key_file, password="")
        return context


class Listener(Section):
    """Where C-STORE and C-ECHO are answered, once a caller is named."""

    host: IPvAnyAddress = IPv4Address("127.0.0.1")
    port: Port = 11112
    max_associations: int = Field(default=16, ge=1, le=256)
    idle_seconds: float = Field(default=120, gt=0, le=86_400)
    tls: ServerTls | None = None


class Caller(Section):
    """An AE title is no secret, so it counts only from these addresses."""

    ae_title: AeTitle
    addresses: Networks = Field(
        default=(ip_network("127.0.0.0/8"), ip_network("::1")), min_length=1
    )

    def calls_from(self, host: str) -> bool:
        address = ip_address(host)
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return any(address in network for network in self.addresses)


class Archive(HttpPeer):
    """`url` is the DICOMweb root, without `/studies`."""

    name: Name
    timeout_seconds: float = Field(default=60, gt=0, le=600)


class Peers(Section):
    listener: Listener = Listener()
    callers: tuple[Caller, ...] = ()
    archives: tuple[Archive, ...] = ()
    destinations: Destinations = ()

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for name, count in Counter(archive.name for archive in self.archives).items():
            if count > 1:
                raise ValueError(f"{count} archives are named {name}")
        for caller in self.callers:
            if self.listener.host.is_loopback and not any(n.is_loopback for n in caller.addresses):
                raise ValueError(
                    f"{caller.ae_title} calls from another machine, which cannot reach "
                    f'{self.listener.host}: set host = "0.0.0.0" under [listener]'
                )
        return self


def load_peers(settings: Settings) -> Peers:
    """Nobody at all, unless `CXR_TRIAGE_PEERS_FILE` names a file."""
    if settings.peers_file is None:
        return Peers()
    path = settings.peers_file.expanduser()
    try:
        # Notepad starts a file with a byte order mark, which TOML forbids.
        sections = tomllib.loads(path.read_text("utf-8-sig"))
        return Peers.model_validate(sections, context={"folder": path.parent})
    except OSError as error:
        raise _invalid(path, f"{error.strerror}.") from None
    except UnicodeError:
        raise _invalid(path, "Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise _invalid(path, f"It is not TOML: {error}.") from None
    except ValidationError as error:
        faults = [_describe(fault["loc"], fault["type"], fault["msg"]) for fault in error.errors()]
        raise _invalid(path, " ".join(faults)) from None


def _describe(place: tuple[int | str, ...], kind: str, message: str) -> str:
    where = "".join(f" #{step + 1}" if isinstance(step, int) else f", {step}" for step in place)
    if kind == "tuple_type" and len(place) == 1:
        message = f"write each one under [[{place[0]}]], with two brackets"
    elif kind == "extra_forbidden":
        message = "there is no such setting"
    return f"{where[2:]}: {message.removeprefix('Value error, ')}.".removeprefix(": ")


def _invalid(path: Path, cause: str) -> CxrTriageError:
    return CxrTriageError("invalid_peers_file", f"CXR_TRIAGE_PEERS_FILE ({path}): {cause}")
