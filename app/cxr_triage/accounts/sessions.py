"""A signed-in browser. Its cookie holds a secret; the database holds only the secret's hash."""

import hmac
import secrets
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.orm import Session

from cxr_triage.accounts.keys import hash_secret
from cxr_triage.accounts.principal import Principal, Role
from cxr_triage.accounts.tables import User, UserSession
from cxr_triage.database import now
from cxr_triage.settings import Settings

_SESSION = (
    select(User.id, User.name, User.role, UserSession.started_at, UserSession.active_at)
    .join_from(UserSession, User)
    .where(UserSession.sha256 == bindparam("sha256"), User.disabled_at.is_(None))
)


@dataclass(frozen=True, slots=True)
class SignedIn:
    principal: Principal
    idle_at: datetime
    ends_at: datetime
    secret: str = field(repr=False)


def principal_of(user: User) -> Principal:
    return Principal("user", user.id, user.name, Role(user.role))


def derive_secret(secret: str, purpose: str) -> str:
    """A value that only the secret's holder can know, and that does not give the secret away."""
    return hmac.new(secret.encode(), purpose.encode(), "sha256").hexdigest()


def csrf_token(secret: str) -> str:
    return derive_secret(secret, "csrf")


def start_session(session: Session, user: User, settings: Settings) -> str:
    moment = user.signed_in_at = now()
    oldest = moment - timedelta(hours=settings.session_max_hours)
    session.execute(delete(UserSession).where(UserSession.started_at < oldest))
    secret = secrets.token_urlsafe(32)
    session.add(
        UserSession(
            sha256=hash_secret(secret), user_id=user.id, started_at=moment, active_at=moment
        )
    )
    return secret


def identify_session(session: Session, secret: str, settings: Settings) -> SignedIn | None:
    """Reads the user afresh, so that a change of role holds from the next request."""
    row = session.connection().execute(_SESSION, {"sha256": hash_secret(secret)}).first()
    if row is None:
        return None
    idle_at = row.active_at + timedelta(minutes=settings.session_idle_minutes)
    ends_at = row.started_at + timedelta(hours=settings.session_max_hours)
    if now() >= min(idle_at, ends_at):
        return None
    return SignedIn(Principal("user", row.id, row.name, Role(row.role)), idle_at, ends_at, secret)


def note_activity(session: Session, secret: str) -> None:
    """For a person's own input alone. Other requests may be a page polling an empty room."""
    session.execute(
        update(UserSession).filter_by(sha256=hash_secret(secret)).values(active_at=now())
    )


def end_session(session: Session, secret: str) -> None:
    session.execute(delete(UserSession).filter_by(sha256=hash_secret(secret)))


def end_sessions(session: Session, user: User) -> None:
    session.execute(delete(UserSession).filter_by(user_id=user.id))
