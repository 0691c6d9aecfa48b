"""Proving and choosing a password. Each function gives the secret of a new session.

Hashing is slow, so it runs between transactions, and the last one checks again what the first saw.
"""

from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.accounts.links import USERS_LOCK, cancel_links, follow_link
from cxr_triage.accounts.passwords import (
    check_strength,
    hash_password,
    place_in_line,
    verify_password,
)
from cxr_triage.accounts.principal import Role
from cxr_triage.accounts.sessions import end_sessions, principal_of, start_session
from cxr_triage.accounts.tables import User
from cxr_triage.accounts.throttle import count_attempt, forget_attempts
from cxr_triage.accounts.users import add_user, find_by_login, login_of
from cxr_triage.database import Database, lock
from cxr_triage.errors import CxrTriageError
from cxr_triage.settings import Settings

ANONYMOUS = "anonymous"


class WrongPasswordError(CxrTriageError):
    """The same for an unknown name and a disabled user."""

    def __init__(self) -> None:
        message = "The name or password is wrong. If you have forgotten yours, ask an admin."
        super().__init__("wrong_password", message, status=403)


def sign_in(database: Database, settings: Settings, name: str, password: str, address: str) -> str:
    with place_in_line():
        proven = _prove(database, name, password, address)
    with database.writing() as session:
        return admit(session, _reload(session, proven), settings, f"password, from {address}")


def change_password(
    database: Database, settings: Settings, name: str, old: str, new: str, address: str
) -> str:
    with place_in_line():
        proven = _prove(database, name, old, address)
        check_strength(new, name)
        password_hash = hash_password(new)
    with database.writing() as session:
        user = _reload(session, proven)
        _replace_password(session, user, password_hash)
        return start_session(session, user, settings)


def set_password(
    database: Database, settings: Settings, token: str, name: str, password: str, address: str
) -> str:
    """Use a one-time link. `name` counts only for the first admin, who chooses their own."""
    with database.reading() as session:
        owner = follow_link(session, token)
    with place_in_line():
        check_strength(password, owner.name if owner else name)
        password_hash = hash_password(password)
    with database.writing() as session:
        lock(session, USERS_LOCK)
        user = follow_link(session, token) or add_user(session, name, Role.ADMIN, actor="service")
        cancel_links(session, None)
        _replace_password(session, user, password_hash)
        return admit(session, user, settings, f"one-time link, from {address}")


def admit(session: Session, user: User, settings: Settings, how: str) -> str:
    audit(session, principal_of(user).actor, "session.started", detail=how)
    return start_session(session, user, settings)


def _prove(database: Database, name: str, password: str, address: str) -> User:
    login = login_of(name)
    with database.writing() as session:
        count_attempt(session, login, address)
        user = find_by_login(session, login)
    right = verify_password(user.password_hash if user else None, password)
    with database.writing() as session:
        if user and right and not user.disabled_at:
            forget_attempts(session, login, address)
            return user
        # Never the name as typed, which may be a password.
        who = f"{user.name}#{user.id}" if user else "an unknown name"
        audit(session, ANONYMOUS, "session.refused", detail=f"{who}, password, from {address}")
    raise WrongPasswordError


def _reload(session: Session, proven: User) -> User:
    lock(session, USERS_LOCK)
    user = session.get_one(User, proven.id)
    if user.disabled_at or user.password_hash != proven.password_hash:
        raise WrongPasswordError
    return user


def _replace_password(session: Session, user: User, password_hash: str) -> None:
    user.password_hash = password_hash
    end_sessions(session, user)
    cancel_links(session, user)
    forget_attempts(session, login_of(user.name))
    audit(session, principal_of(user).actor, "user.password_set")
