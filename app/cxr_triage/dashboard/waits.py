"""How long referred cases wait for their first verdict."""

from datetime import datetime, timedelta
from itertools import accumulate, zip_longest

from pydantic import BaseModel, Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from cxr_triage.cases.worklist import IS_OPEN, WorklistEntry
from cxr_triage.dashboard.marks import WAIT_MINUTES


class WaitBand(BaseModel):
    over_minutes: int
    up_to_minutes: int | None = Field(description="Null for the last band.")
    cases: int


class Waits(BaseModel):
    referred: int
    unread: int = Field(description="In no band. Includes cases erased before any verdict.")
    median: WaitBand | None = Field(description="Its band; null until half have a verdict.")
    percentile_90: WaitBand | None
    bands: list[WaitBand]


def find_longest_open_wait(session: Session, priority: str, at: datetime) -> int | None:
    """In minutes. Waits that have ended say nothing of a case that everyone passes over."""
    oldest = select(func.min(WorklistEntry.listed_at)).where(IS_OPEN).filter_by(priority=priority)
    since = session.scalar(oldest)
    return None if since is None else max(0, (at - since) // timedelta(minutes=1))


def measure_waits(referred: int, counts: list[int]) -> Waits:
    bands = [
        WaitBand(over_minutes=over, up_to_minutes=up_to, cases=cases or 0)
        for over, up_to, cases in zip_longest((0, *WAIT_MINUTES), WAIT_MINUTES, counts)
    ]

    def percentile(percent: int) -> WaitBand | None:
        # Of all, since counting only those read would make a backlog look like a short wait.
        so_far = zip(bands, accumulate(counts), strict=False)
        return next((band for band, n in so_far if n and 100 * n >= percent * referred), None)

    return Waits(
        referred=referred,
        unread=referred - sum(counts),
        median=percentile(50),
        percentile_90=percentile(90),
        bands=bands,
    )
