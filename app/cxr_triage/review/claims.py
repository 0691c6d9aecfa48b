"""Who has which case, and which case a reader should take next."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.cases.worklist import IS_OPEN, WorklistEntry
from cxr_triage.database import lock, now
from cxr_triage.review.search import order_of_reading
from cxr_triage.review.tables import Claim


def find_holders(session: Session) -> dict[str, str]:
    """Who has each claimed case open. There are about as many claims as readers at work."""
    held = select(Claim.case_id, Claim.actor).where(Claim.opened, Claim.expires_at > now())
    return dict(session.execute(held).all())


@dataclass(frozen=True)
class Claims:
    """One reader's claims, in a writing session. Readers take turns until it ends."""

    session: Session
    actor: str
    seconds: float

    def __post_init__(self) -> None:
        lock(self.session, "claims")
        self.session.execute(delete(Claim).where(Claim.expires_at <= now()))

    def rival(self, case_id: str) -> str | None:
        holder = find_holders(self.session).get(case_id)
        return None if holder == self.actor else holder

    def take(self, case_id: str, *, by_force: bool = False) -> None:
        """Claim a case or renew the claim, unless another reader has it open."""
        if rival := self.rival(case_id):
            if not by_force:
                return
            audit(self.session, self.actor, "case.taken_over", case_id, detail=f"from {rival}")
        self._write(case_id, opened=True)

    def release(self, case_id: str) -> None:
        done_with = (Claim.case_id == case_id) | ~Claim.opened
        self.session.execute(delete(Claim).where(Claim.actor == self.actor, done_with))

    def reserve_next(self, skip: Collection[str], blind_mode: bool) -> str | None:
        """The case to read next. Others pass it by, unless it is the most urgent one left."""
        claims = select(Claim.case_id, Claim.opened).where(Claim.actor != self.actor)
        others = dict(self.session.execute(claims).all())
        entry = WorklistEntry
        waiting = self.session.execute(
            select(entry.case_id, entry.priority)
            .where(IS_OPEN, entry.asked_by.is_distinct_from(self.actor))
            .order_by(*order_of_reading(blind_mode))
            .limit(len(others) + len(skip) + 1)
        )
        free = [row for row in waiting if row.case_id not in skip and not others.get(row.case_id)]
        self.session.execute(delete(Claim).where(Claim.actor == self.actor, ~Claim.opened))
        if not free:
            return None
        best = min(
            free, key=lambda row: ("" if blind_mode else row.priority, row.case_id in others)
        )
        case_id: str = best.case_id
        if case_id not in others and case_id not in find_holders(self.session):
            self._write(case_id, opened=False)
        return case_id

    def _write(self, case_id: str, *, opened: bool) -> None:
        self.session.execute(delete(Claim).where(Claim.case_id == case_id))
        until = now() + timedelta(seconds=self.seconds)
        claim = {"case_id": case_id, "actor": self.actor, "opened": opened, "expires_at": until}
        self.session.connection().execute(insert(Claim), claim)
