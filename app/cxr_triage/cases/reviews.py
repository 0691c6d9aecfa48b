"""Radiologists' verdicts. They are only ever added."""

from collections.abc import Callable, Sequence

from sqlalchemy.orm import Session
from sqlalchemy.orm.attributes import set_committed_value

from cxr_triage.accounts.audit import audit
from cxr_triage.accounts.principal import Principal, Role
from cxr_triage.cases.queries import get_case
from cxr_triage.cases.schemas import NewReview
from cxr_triage.cases.tables import Case, Review
from cxr_triage.database import lock
from cxr_triage.errors import CxrTriageError

ReviewHook = Callable[[Session, Case, Review], None]


class Reviews:
    def __init__(self, hooks: Sequence[ReviewHook] = ()) -> None:
        self.hooks = list(hooks)

    def add(self, session: Session, case_id: str, new: NewReview, reviewer: Principal) -> Review:
        """Add a review in the caller's transaction. Reviews of one case take turns."""
        case = get_case(session, case_id)
        lock(session, case.id)
        session.refresh(case, ["reviews"])
        if new.amends is not None:
            _check_amendment(case, new.amends, reviewer)
        review = Review(case_id=case.id, reviewer=reviewer.actor, **new.model_dump())
        session.add(review)
        session.flush()
        set_committed_value(case, "reviews", [*case.reviews, review])
        action = "review.created" if new.amends is None else "review.amended"
        audit(session, reviewer.actor, action, case.id)
        for hook in self.hooks:
            hook(session, case, review)
        return review


def standing_reviews(case: Case) -> list[Review]:
    """Those that no amendment has replaced, oldest first."""
    replaced = {review.amends for review in case.reviews}
    return [review for review in case.reviews if review.id not in replaced]


def _check_amendment(case: Case, review_id: int, reviewer: Principal) -> None:
    earlier = next((review for review in case.reviews if review.id == review_id), None)
    if earlier is None:
        raise CxrTriageError("review_not_found", f"This case has no review {review_id}.")
    if earlier.reviewer != reviewer.actor and reviewer.role != Role.ADMIN:
        message = "Only its author or an admin can amend a review. Add your own instead."
        raise CxrTriageError("forbidden", message, status=403)
    if earlier not in standing_reviews(case):
        message = f"Review {review_id} has already been amended. Amend the one that replaced it."
        raise CxrTriageError("already_amended", message, status=409)
