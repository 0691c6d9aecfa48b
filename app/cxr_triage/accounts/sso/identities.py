"""From a provider's claims to a user. The provider decides the role at every sign-in."""

from typing import Any

from sqlalchemy import select

from cxr_triage.accounts.audit import audit
from cxr_triage.accounts.credentials import ANONYMOUS, admit
from cxr_triage.accounts.keys import MAX_NAME_LENGTH
from cxr_triage.accounts.links import USERS_LOCK
from cxr_triage.accounts.principal import Role
from cxr_triage.accounts.sessions import end_sessions
from cxr_triage.accounts.tables import User
from cxr_triage.accounts.users import audit_user
from cxr_triage.database import Database, lock
from cxr_triage.errors import CxrTriageError
from cxr_triage.settings import Settings
from cxr_triage.settings.accounts import split_list

PROVIDER = "identity provider"


def sign_in_with_claims(
    database: Database, settings: Settings, claims: dict[str, Any], address: str
) -> str:
    """Matched by issuer and subject alone: people can often choose their own name or email."""
    identity = {"issuer": claims["iss"], "subject": str(claims["sub"])}
    name, role = _choose_name(claims), choose_role(claims, settings)
    with database.writing() as session:
        lock(session, USERS_LOCK)
        user = session.scalar(select(User).filter_by(**identity))
        if role and not (user and user.disabled_at):
            if user is None:
                # The name never changes, since it is part of how a review names its author.
                session.add(user := User(name=name, role=role.value, **identity))
                session.flush()
                audit_user(session, PROVIDER, "user.created", user)
            elif user.role != role:
                user.role = role.value
                audit_user(session, PROVIDER, "user.role_changed", user)
            return admit(session, user, settings, f"single sign-on, from {address}")
        if user:
            end_sessions(session, user)
        why = "disabled" if role else f"no role in the claim {settings.oidc_role_claim}"
        audit(session, ANONYMOUS, "session.refused", detail=f"{name}, {why}, from {address}")
    message = "Your account has no access to cxr-triage. Ask an admin to give you a role."
    raise CxrTriageError("no_access", message, status=403)


def choose_role(claims: dict[str, Any], settings: Settings) -> Role | None:
    found: Any = claims
    # A claim's own name may hold dots, as a URL does.
    name = settings.oidc_role_claim
    for step in [name] if name in claims else name.split("."):
        found = found.get(step) if isinstance(found, dict) else None
    values = found if isinstance(found, list) else [found]
    grants = ((Role.ADMIN, settings.oidc_admins), (Role.RADIOLOGIST, settings.oidc_radiologists))
    for role, granting in grants:
        if any(value in values for value in split_list(granting)):
            return role
    return None


def _choose_name(claims: dict[str, Any]) -> str:
    for claim in ("name", "preferred_username", "email", "sub"):
        spaced = "".join(c if c.isprintable() else " " for c in str(claims.get(claim) or ""))
        if name := " ".join(spaced.split()):
            return name[:MAX_NAME_LENGTH]
    return "unnamed"
