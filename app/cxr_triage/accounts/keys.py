"""API keys. A key is shown once; only its hash is kept."""

import hashlib
import secrets
from typing import Literal

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.accounts.principal import Principal, Role
from cxr_triage.accounts.tables import ApiKey
from cxr_triage.database import lock, now
from cxr_triage.errors import CxrTriageError

MAX_NAME_LENGTH = 64

_ACTIVE_KEY = select(ApiKey.id, ApiKey.name, ApiKey.role).where(
    ApiKey.sha256 == bindparam("sha256"), ApiKey.revoked_at.is_(None)
)


def hash_secret(secret: str) -> str:
    # 256 random bits cannot be guessed, so a slow hash would only slow each request.
    return hashlib.sha256(secret.encode()).hexdigest()


def check_name(name: str, kind: Literal["key", "user"]) -> str:
    """All digits would be taken for an id."""
    name = name.strip()
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()) or name.isdecimal():
        message = f"A {kind}'s name is 1 to {MAX_NAME_LENGTH} printable characters, not all digits."
        raise CxrTriageError(f"invalid_{kind}_name", message)
    return name


def create_key(session: Session, name: str, role: Role, *, actor: str) -> str:
    """Names may repeat, so that a key's successor can work before the key is revoked."""
    name = check_name(name, "key")
    secret = f"cxr_{secrets.token_urlsafe(32)}"
    key = ApiKey(name=name, role=role.value, sha256=hash_secret(secret))
    session.add(key)
    session.flush()
    audit(session, actor, "key.created", detail=f"{name}#{key.id} ({role})")
    return secret


def create_first_key(session: Session, *, actor: str) -> str | None:
    """An admin key, if no key was ever made. Revoking them all does not bring a new one."""
    lock(session, "first key")
    if session.scalar(select(ApiKey.id).limit(1)) is not None:
        return None
    return create_key(session, "admin", Role.ADMIN, actor=actor)


def list_keys(session: Session) -> list[ApiKey]:
    return list(session.scalars(select(ApiKey).order_by(ApiKey.id)))


def revoke_key(session: Session, name_or_id: str, *, actor: str) -> ApiKey:
    matches = [k for k in list_keys(session) if name_or_id in (k.name, str(k.id))]
    matches = [key for key in matches if key.revoked_at is None]
    if not matches:
        raise CxrTriageError("key_not_found", "No active key has that name or id.", status=404)
    if len(matches) > 1:
        ids = ", ".join(str(key.id) for key in matches)
        message = f"Several active keys have that name. Give one of their ids: {ids}."
        raise CxrTriageError("ambiguous_key_name", message, status=409)
    (key,) = matches
    key.revoked_at = now()
    audit(session, actor, "key.revoked", detail=f"{key.name}#{key.id}")
    return key


def identify_key(session: Session, secret: str) -> Principal | None:
    key = session.connection().execute(_ACTIVE_KEY, {"sha256": hash_secret(secret)}).first()
    return None if key is None else Principal("key", key.id, key.name, Role(key.role))
