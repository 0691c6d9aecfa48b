"""Users and keys. Each form answers with the page itself, since a secret is shown only once."""

from collections.abc import Callable
from dataclasses import dataclass

from fastapi import Request, Response
from sqlalchemy.orm import Session

from cxr_triage.accounts import keys, users
from cxr_triage.accounts.access import Admin, note_error, page_router
from cxr_triage.accounts.dependencies import Text, site_zone
from cxr_triage.accounts.links import LINK_HOURS
from cxr_triage.accounts.principal import USER_ROLES, Role
from cxr_triage.errors import CxrTriageError
from cxr_triage.web.pages import render

router = page_router("/admin/users")

ABOUT_LINK = f"It works once, within {LINK_HOURS} hours, and is not shown again."


@dataclass(frozen=True)
class Outcome:
    message: str
    secret: str | None = None
    tone: str = "good"


@router.get("")
def get_users_and_keys(request: Request, _: Admin) -> Response:
    return _show(request)


@router.post("")
def invite_user(request: Request, admin: Admin, name: Text = "", role: Text = "") -> Response:
    def invite(session: Session) -> Outcome:
        link = users.invite_user(session, name, role, _base_url(request), actor=admin.actor)
        return Outcome(f"Give {name} this link to choose a password. {ABOUT_LINK}", link)

    return _apply(request, invite)


@router.post("/keys")
def create_key(request: Request, admin: Admin, name: Text = "", role: Text = "") -> Response:
    def create(session: Session) -> Outcome:
        if role not in tuple(Role):
            raise CxrTriageError("invalid_role", f"A key's role is {' or '.join(Role)}.")
        key = keys.create_key(session, name, Role(role), actor=admin.actor)
        return Outcome(f"Copy the key for {name} now. It is not shown again.", key)

    return _apply(request, create)


@router.post("/keys/{key_id}/revoke")
def revoke_key(request: Request, admin: Admin, key_id: int) -> Response:
    def revoke(session: Session) -> Outcome:
        key = keys.revoke_key(session, str(key_id), actor=admin.actor)
        return Outcome(f"The key {key.name} is revoked.")

    return _apply(request, revoke)


@router.post("/{user_id}")
def change_user(request: Request, admin: Admin, user_id: int, change: Text = "") -> Response:
    """`change` is `reset`, `disable`, `enable` or a role."""

    def apply(session: Session) -> Outcome:
        user = users.find_user(session, str(user_id))
        match change:
            case "reset":
                link = users.reset_password(session, user, _base_url(request), actor=admin.actor)
                return Outcome(
                    f"Give {user.name} this link to choose a password. {ABOUT_LINK}", link
                )
            case "disable":
                users.disable_user(session, user, actor=admin.actor)
                return Outcome(f"{user.name} is disabled and signed out.")
            case "enable":
                users.enable_user(session, user, actor=admin.actor)
                return Outcome(f"{user.name} is enabled.")
            case _:
                users.change_role(session, user, change, actor=admin.actor)
                return Outcome(f"{user.name} now has the role {user.role}.")

    return _apply(request, apply)


def _apply(request: Request, change: Callable[[Session], Outcome]) -> Response:
    try:
        with request.app.state.database.writing() as session:
            outcome = change(session)
    except CxrTriageError as error:
        note_error(request, error)
        return _show(request, Outcome(error.message, tone="error"), error.status)
    return _show(request, outcome)


def _show(request: Request, outcome: Outcome | None = None, status: int = 200) -> Response:
    with request.app.state.database.reading() as session:
        return render(
            request,
            "accounts/users.html",
            status,
            outcome=outcome,
            users=[(user, users.describe_state(user)) for user in users.list_users(session)],
            keys=sorted(keys.list_keys(session), key=lambda key: key.revoked_at is not None),
            user_roles=USER_ROLES,
            key_roles=tuple(Role),
            zone=site_zone(request.app.state.settings),
        )


def _base_url(request: Request) -> str:
    return request.app.state.settings.public_url or str(request.base_url).rstrip("/")
