"""The audit trail: who did what, to which case, and when."""

from sqlalchemy import insert
from sqlalchemy.orm import Session

from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.database import now

_INSERT = insert(AuditEvent)


def audit(
    session: Session, actor: str, action: str, *case_ids: str, detail: str | None = None
) -> None:
    """Add one event for each case, or a single one if none is named. `detail` names no patient."""
    event = {"at": now(), "actor": actor, "action": action, "detail": detail}
    events = [{**event, "case_id": case_id} for case_id in case_ids or [None]]
    session.connection().execute(_INSERT, events)
