"""The conversation with the identity provider, which ends in a verified ID token's claims."""

import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import AsyncOAuth2Client
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry
from pydantic import BaseModel

from cxr_triage.accounts.sessions import derive_secret
from cxr_triage.errors import CxrTriageError
from cxr_triage.settings import Settings
from cxr_triage.settings.accounts import require_tls, split_list

CALLBACK_PATH = "/sso/callback"
TIMEOUT_SECONDS = 10
CLOCK_SKEW_SECONDS = 120
DISCOVERY_SECONDS = 300
# Public keys only: no `none`, and no HMAC.
ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]


class ProviderError(CxrTriageError):
    def __init__(self, cause: str) -> None:
        message = f"Single sign-on failed: {cause}. Try again, and tell an admin if it goes on."
        super().__init__("sso_failed", message, status=502)


class Metadata(BaseModel):
    """OpenID Connect Discovery 1.0, section 3."""

    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    token_endpoint_auth_methods_supported: list[str] = ["client_secret_basic"]


class Provider:
    """State, nonce and verifier all derive from `secret`, which the browser keeps in a cookie."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._tls = ssl.create_default_context(cafile=settings.oidc_ca_file)
        self._metadata: Metadata | None = None
        self._fresh_until = 0.0

    async def build_authorization_url(self, secret: str, *, ask_again: bool) -> str:
        metadata = await self._discover()
        async with self._connect("its address is not usable") as client:
            url, _ = client.create_authorization_url(
                metadata.authorization_endpoint,
                state=derive_secret(secret, "state"),
                nonce=derive_secret(secret, "nonce"),
                code_verifier=derive_secret(secret, "verifier"),
                **({"prompt": "login"} if ask_again else {}),
            )
        return str(url)

    async def redeem(self, code: str, secret: str) -> dict[str, Any]:
        metadata = await self._discover()
        async with self._connect("the provider refused the code or the client", metadata) as client:
            token = await client.fetch_token(
                metadata.token_endpoint,
                grant_type="authorization_code",
                code=code,
                code_verifier=derive_secret(secret, "verifier"),
            )
        async with self._connect("the provider's ID token is not valid") as client:
            # Fetched each time, so that a new key works at once and a withdrawn one does not.
            keys = KeySet.import_key_set(await _get_json(client, metadata.jwks_uri))
            # Providers add headers of their own, which RFC 7515 says to ignore.
            registry = JWSRegistry(algorithms=ALGORITHMS, strict_check_header=False)
            signed = jwt.decode(token["id_token"], keys, registry=registry)
            client_id = str(self.settings.oidc_client_id)
            claims = CodeIDToken(
                signed.claims,
                signed.header,
                {
                    "iss": {"essential": True, "value": metadata.issuer},
                    "aud": {"essential": True, "value": client_id},
                    "sub": {"essential": True},
                },
                {
                    "client_id": client_id,
                    "nonce": derive_secret(secret, "nonce"),
                    "access_token": token.get("access_token"),
                },
            )
            claims.validate(leeway=CLOCK_SKEW_SECONDS)
        return dict(claims)

    async def _discover(self) -> Metadata:
        if self._metadata and time.monotonic() < self._fresh_until:
            return self._metadata
        issuer = str(self.settings.oidc_issuer).rstrip("/")
        async with self._connect("the provider's discovery document is not usable") as client:
            document = await _get_json(client, f"{issuer}/.well-known/openid-configuration")
            metadata = Metadata.model_validate(document)
            require_tls(metadata.authorization_endpoint)
            hosts = {
                urlsplit(require_tls(url)).hostname
                for url in (metadata.token_endpoint, metadata.jwks_uri)
            }
        if metadata.issuer.rstrip("/") != issuer:
            raise ProviderError(f"CXR_TRIAGE_OIDC_ISSUER is not the provider's, {metadata.issuer}")
        named = {urlsplit(issuer).hostname, *split_list(self.settings.oidc_other_hosts.lower())}
        if others := ", ".join(sorted(map(str, hosts - named))):
            raise ProviderError(f"the provider uses {others}, not in CXR_TRIAGE_OIDC_OTHER_HOSTS")
        self._metadata, self._fresh_until = metadata, time.monotonic() + DISCOVERY_SECONDS
        return metadata

    @asynccontextmanager
    async def _connect(
        self, failure: str, metadata: Metadata | None = None
    ) -> AsyncIterator[AsyncOAuth2Client]:
        secret = self.settings.oidc_client_secret
        basic = (
            not metadata or "client_secret_basic" in metadata.token_endpoint_auth_methods_supported
        )
        method = "client_secret_basic" if basic else "client_secret_post"
        try:
            async with AsyncOAuth2Client(
                self.settings.oidc_client_id,
                secret.get_secret_value() if secret else None,
                token_endpoint_auth_method=method if secret else "none",
                scope=sorted({"openid", *self.settings.oidc_scopes.replace(",", " ").split()}),
                redirect_uri=f"{self.settings.public_url}{CALLBACK_PATH}",
                code_challenge_method="S256",
                verify=self._tls,
                timeout=TIMEOUT_SECONDS,
                trust_env=False,
                follow_redirects=False,
            ) as client:
                yield client
        except httpx2.TransportError as error:
            untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            cause = "the provider's certificate is not trusted (see CXR_TRIAGE_OIDC_CA_FILE)"
            raise ProviderError(cause if untrusted else "the provider did not answer") from error
        except httpx2.HTTPStatusError as error:
            raise ProviderError(f"{failure} (HTTP {error.response.status_code})") from error
        except JoseError as error:
            raise ProviderError(f"{failure} ({error.description or error.error})") from error
        except AuthlibBaseError as error:
            raise ProviderError(f"{failure} ({error.error})") from error
        except (httpx2.HTTPError, KeyError, TypeError, ValueError) as error:
            raise ProviderError(failure) from error


async def _get_json(client: AsyncOAuth2Client, url: str) -> Any:
    response = await client.request("GET", url, withhold_token=True)
    return response.raise_for_status().json()
