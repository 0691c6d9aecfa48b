"""One-time links that set a password: for the first admin, an invitation or a reset."""

import secrets
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from cxr_triage.accounts.keys import hash_secret
from cxr_triage.accounts.tables import PasswordLink, User
from cxr_triage.database import lock, now
from cxr_triage.errors import CxrTriageError

LINK_HOURS = 72
USERS_LOCK = "users"


def create_link(session: Session, user: User | None, base_url: str) -> str:
    """Replaces the user's earlier link. Browsers send no fragment, so the token reaches no log."""
    cancel_links(session, user)
    token = secrets.token_urlsafe(32)
    expires_at = now() + timedelta(hours=LINK_HOURS)
    user_id = user.id if user else None
    session.add(PasswordLink(sha256=hash_secret(token), user_id=user_id, expires_at=expires_at))
    return f"{base_url}/set-password#{token}"


def create_first_link(session: Session, base_url: str) -> str | None:
    """A new link that makes an admin, until a user exists."""
    lock(session, USERS_LOCK)
    return None if any_user_exists(session) else create_link(session, None, base_url)


def any_user_exists(session: Session) -> bool:
    return session.scalar(select(User.id).limit(1)) is not None


def cancel_links(session: Session, user: User | None) -> None:
    session.execute(delete(PasswordLink).filter_by(user_id=user.id if user else None))


def follow_link(session: Session, token: str) -> User | None:
    """Whose password the link sets, or None if it makes the first admin."""
    link = session.get(PasswordLink, hash_secret(token))
    if link and link.expires_at > now():
        if link.user_id is not None:
            return session.get_one(User, link.user_id)
        if not any_user_exists(session):
            return None
    message = (
        "This link has been used, has been replaced or has expired. An admin can make a new one, "
        "and so can the command cxr-triage users."
    )
    raise CxrTriageError("invalid_link", message, status=410)
