"""The groups as a radiologist sees and names them."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.cases.tables import Case
from cxr_triage.clusters.examples import find_examples
from cxr_triage.clusters.schemas import Example, Naming
from cxr_triage.clusters.tables import Exemplar, Group, Grouping
from cxr_triage.errors import CxrTriageError
from cxr_triage.review.showing import name_actor

EXEMPLARS_SHOWN = 8


def show_exemplars(session: Session, grouping: Grouping, actor: str) -> dict[int, list[Example]]:
    """For each group, the nearest that may still stand as examples."""
    shown: dict[int, list[Example]] = {group.id: [] for group in grouping.groups}
    kept = select(Exemplar.group_id, Exemplar.case_id).where(Exemplar.group_id.in_(shown))
    exemplars = session.execute(kept.order_by(Exemplar.rank)).all()
    examples = find_examples(session, Case.id, Case.id.in_([row.case_id for row in exemplars]))
    for group_id, case_id in exemplars:
        if case_id in examples and len(shown[group_id]) < EXEMPLARS_SHOWN:
            shown[group_id].append(Example(**examples[case_id]._asdict()))
    audit(session, actor, "example.listed", *(one.id for some in shown.values() for one in some))
    return shown


def name_group(session: Session, group_id: int, naming: Naming, actor: str) -> None:
    """An empty name takes the old one away."""
    group = session.get(Group, group_id, with_for_update=True)
    if group is None:
        message = "The groups have been fitted anew. Reload the page."
        raise CxrTriageError("group_not_found", message, status=404)
    if (group.name or "") not in (naming.was, naming.name):
        change = f"named it “{group.name}”" if group.name else "removed its name"
        message = f"Meanwhile {name_actor(group.named_by or '')} {change}. Reload to change that."
        raise CxrTriageError("group_changed", message, status=409)
    group.name, group.named_by = naming.name or None, actor
    # Not the name itself: it is free text, and the trail can never be erased.
    audit(session, actor, "group.named", detail=f"group {group.id}")
