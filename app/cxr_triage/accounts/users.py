"""What an admin does to users, from the page and from the command line."""

import unicodedata

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.accounts.keys import check_name
from cxr_triage.accounts.links import USERS_LOCK, cancel_links, create_link
from cxr_triage.accounts.principal import USER_ROLES, Role
from cxr_triage.accounts.sessions import end_sessions
from cxr_triage.accounts.tables import User
from cxr_triage.database import lock, now
from cxr_triage.errors import CxrTriageError


def login_of(name: str) -> str:
    """The same for every way of typing one name."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def describe_state(user: User) -> str:
    if user.disabled_at:
        return "disabled"
    if user.subject:
        return "single sign-on"
    return "active" if user.password_hash else "no password yet"


def list_users(session: Session) -> list[User]:
    return sorted(session.scalars(select(User)), key=lambda user: (login_of(user.name), user.id))


def find_by_login(session: Session, login: str) -> User | None:
    return session.scalar(select(User).filter_by(login=login)) if login.isprintable() else None


def find_user(session: Session, name_or_id: str) -> User:
    """For a change: other changes to users wait until this transaction ends."""
    lock(session, USERS_LOCK)
    wanted = login_of(name_or_id)
    users = list_users(session)
    matches = [user for user in users if str(user.id) == wanted] or [
        user for user in users if login_of(user.name) == wanted
    ]
    if not matches:
        raise CxrTriageError("user_not_found", "No user has that name or id.", status=404)
    if len(matches) > 1:
        ids = ", ".join(str(user.id) for user in matches)
        message = f"Several users have that name. Give one of their ids: {ids}."
        raise CxrTriageError("ambiguous_user_name", message, status=409)
    return matches[0]


def add_user(session: Session, name: str, role: str, *, actor: str) -> User:
    name = check_name(" ".join(name.split()), "user")
    lock(session, USERS_LOCK)
    if find_by_login(session, login_of(name)):
        message = "A user has that name already. Choose another, or reset their password."
        raise CxrTriageError("user_exists", message, status=409)
    user = User(name=name, login=login_of(name), role=_check_role(role))
    session.add(user)
    session.flush()
    audit_user(session, actor, "user.created", user)
    return user


def invite_user(session: Session, name: str, role: str, base_url: str, *, actor: str) -> str:
    return create_link(session, add_user(session, name, role, actor=actor), base_url)


def reset_password(session: Session, user: User, base_url: str, *, actor: str) -> str:
    """A new link. The old password stops now; the last admin's, only once the link is used."""
    _refuse_single_sign_on(user, "password")
    if user.disabled_at:
        raise CxrTriageError(
            "user_disabled", "That user is disabled. Enable them first.", status=409
        )
    if not _is_last_admin(session, user):
        user.password_hash = None
        end_sessions(session, user)
    audit_user(session, actor, "user.reset", user)
    return create_link(session, user, base_url)


def change_role(session: Session, user: User, role: str, *, actor: str) -> None:
    _refuse_single_sign_on(user, "role")
    if _check_role(role) != user.role:
        _refuse_last_admin(session, user)
        user.role = _check_role(role)
        audit_user(session, actor, "user.role_changed", user)


def disable_user(session: Session, user: User, *, actor: str) -> None:
    if user.disabled_at is None:
        _refuse_last_admin(session, user)
        user.disabled_at = now()
        end_sessions(session, user)
        cancel_links(session, user)
        audit_user(session, actor, "user.disabled", user)


def enable_user(session: Session, user: User, *, actor: str) -> None:
    if user.disabled_at is not None:
        user.disabled_at = None
        audit_user(session, actor, "user.enabled", user)


def audit_user(session: Session, actor: str, action: str, user: User) -> None:
    audit(session, actor, action, detail=f"{user.name}#{user.id} ({user.role})")


def _check_role(role: str) -> str:
    role = role.strip().lower()
    if role not in USER_ROLES:
        message = f"A user's role is {' or '.join(USER_ROLES)}. Give a program an API key."
        raise CxrTriageError("invalid_role", message)
    return role


def _is_last_admin(session: Session, user: User) -> bool:
    """An invitation does not count, since its link may be lost."""
    can_sign_in = or_(User.password_hash.is_not(None), User.subject.is_not(None))
    admins = select(User.id).filter_by(role=Role.ADMIN.value, disabled_at=None).where(can_sign_in)
    return list(session.scalars(admins)) == [user.id]


def _refuse_last_admin(session: Session, user: User) -> None:
    if _is_last_admin(session, user):
        message = "That is the last admin who can sign in. Make another admin first."
        raise CxrTriageError("last_admin", message, status=409)


def _refuse_single_sign_on(user: User, what: str) -> None:
    if user.subject:
        message = f"That user's {what} comes from the identity provider. Change it there."
        raise CxrTriageError("managed_by_provider", message, status=409)
