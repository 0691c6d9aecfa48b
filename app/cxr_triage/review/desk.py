"""What a reader does in the viewer. Each step is one transaction, and one round trip."""

from collections.abc import Iterator, Set
from contextlib import contextmanager

from sqlalchemy import delete
from sqlalchemy.orm import Session

from cxr_triage.accounts.principal import Principal
from cxr_triage.cases.queries import get_case
from cxr_triage.cases.record import Record
from cxr_triage.cases.tables import Case
from cxr_triage.cases.worklist import find_open_entry
from cxr_triage.database import lock
from cxr_triage.errors import CxrTriageError
from cxr_triage.review.blindness import may_have_seen_result
from cxr_triage.review.claims import Claims
from cxr_triage.review.schemas import Verdict
from cxr_triage.review.showing import Reader, Shown, audit_rows, name_actor, show_case, show_rows
from cxr_triage.review.tables import Draft


class Desk:
    def __init__(self, record: Record, session: Session, principal: Principal) -> None:
        self.record = record
        self.session = session
        self.principal = principal
        self.reader = Reader.of(session, principal.actor)
        self.claims = Claims(session, principal.actor, record.settings.claim_seconds)

    def open(self, case: Case, skip: Set[str], *, take_over: bool = False) -> Shown:
        held = self.hold(case, skip, take_over=take_over)
        draft = self.session.get(Draft, (case.id, self.reader.actor))
        return show_case(self.session, self.reader, case) | held | {"draft": draft and draft.note}

    def open_next(self, skip: Set[str]) -> Shown | None:
        case_id = self.claims.reserve_next(skip, self.reader.blind_mode)
        return None if case_id is None else self.open(get_case(self.session, case_id), skip)

    def hold(self, case: Case, skip: Set[str], *, take_over: bool = False) -> Shown:
        """Claim a case that waits for this reader. The answer holds no patient data."""
        entry = find_open_entry(self.session, case.id)
        if entry and entry.asked_by != self.reader.actor:
            self.claims.take(case.id, by_force=take_over)
        rival = self.claims.rival(case.id)
        return {
            "claimed_by": rival and name_actor(rival),
            "revision": len(case.reviews),
            "blind_mode": self.reader.blind_mode,
            "next_id": self.claims.reserve_next({*skip, case.id}, self.reader.blind_mode),
        }

    def keep_draft(self, case: Case, note: str | None) -> None:
        whose = {"case_id": case.id, "actor": self.reader.actor}
        self.session.execute(delete(Draft).filter_by(**whose))
        if note:
            self.session.add(Draft(**whose, note=note))

    def give_verdict(self, case: Case, verdict: Verdict) -> Shown:
        if len(case.reviews) != verdict.revision:
            message = "This case was reviewed while you read it. Yours was not saved."
            raise CxrTriageError("case_changed", message, status=409)
        if rival := self.claims.rival(case.id):
            message = f"{name_actor(rival)} is reading this case. Yours was not saved."
            raise CxrTriageError("case_claimed", message, status=409)
        blind = verdict.review.amends is None and not may_have_seen_result(
            self.session, case, self.reader.actor
        )
        review = verdict.review.model_copy(update={"blind": blind})
        self.record.reviews.add(self.session, case.id, review, self.principal)
        self.keep_draft(case, None)
        (saved,) = show_rows(self.session, self.reader, [case])
        audit_rows(self.session, self.reader, "listed", [saved])
        if verdict.advance:
            return {"saved": saved, "case": self.open_next({*verdict.skip, case.id})}
        return {"saved": saved, "case": self.open(case, verdict.skip)}


@contextmanager
def at_desk(record: Record, principal: Principal, case_id: str) -> Iterator[tuple[Desk, Case]]:
    with record.database.writing() as session:
        case = get_case(session, case_id)
        lock(session, case.id)  # Always before the lock on claims.
        session.refresh(case, ["reviews"])
        yield Desk(record, session, principal), case
