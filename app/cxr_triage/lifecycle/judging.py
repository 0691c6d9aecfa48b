"""A bundle's results on stored cases, each worked out once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

from sqlalchemy import insert, select

from cxr_triage.cases.reviewed import read_original
from cxr_triage.cases.tables import Case
from cxr_triage.database import lock
from cxr_triage.imaging import ImageError
from cxr_triage.lifecycle.rule import Result
from cxr_triage.lifecycle.shelf import Shelf
from cxr_triage.lifecycle.tables import Judgement
from cxr_triage.triage import Triage
from cxr_triage.triage.fingerprints import fingerprint
from cxr_triage.triage.preprocessing import frame_picture

CASES_AT_ONCE = 500
CASES_PER_TRANSACTION = 32


class Judged(NamedTuple):
    result: Result
    fingerprint: int


# A case's id, and its original's SHA-256.
type Stored = tuple[str, str]
type Judge = Callable[[Stored], Judged | None]
# As `map`. The caller chooses the threads, the pace and what to show meanwhile.
type Mapper = Callable[[Judge, Sequence[Stored]], Iterable[Judged | None]]


def judge_cases(
    shelf: Shelf, triage: Triage, cases: Sequence[Stored], mapper: Mapper
) -> dict[str, Judged]:
    """By case. One whose original is lost has none."""
    bundle_id = triage.bundle.id
    known: dict[str, Judged] = {}
    for some in in_parts(case_id for case_id, _ in cases):
        kept = select(Judgement).filter_by(bundle_id=bundle_id).where(Judgement.case_id.in_(some))
        with shelf.database.reading() as session:
            for row in session.scalars(kept):
                result = Result(row.predicted, row.leaning)
                known[row.case_id] = Judged(result, int(row.fingerprint, 16))

    def judge(case: Stored) -> Judged | None:
        try:
            radiograph = read_original(shelf.images, case[1])
        except ImageError:
            return None
        decision = triage.assess(radiograph).decision
        result = Result(decision.decision == "predict", decision.leaning)
        return Judged(result, fingerprint(frame_picture(radiograph.pixels).pixels))

    waiting = [case for case in cases if case[0] not in known]
    fresh: dict[str, Judged] = {}
    for (case_id, _), judged in zip(waiting, mapper(judge, waiting), strict=False):
        if judged:
            known[case_id] = fresh[case_id] = judged
        if len(fresh) == CASES_PER_TRANSACTION:
            _keep(shelf, bundle_id, fresh)
            fresh = {}
    if fresh:
        _keep(shelf, bundle_id, fresh)
    return known


def in_parts(values: Iterable[str], size: int = CASES_AT_ONCE) -> Iterator[Sequence[str]]:
    """By default, few enough for one query's parameters."""
    return batched(values, size, strict=False)


def _keep(shelf: Shelf, bundle_id: str, fresh: dict[str, Judged]) -> None:
    """Meanwhile a case may have been erased, or judged by another process."""
    with shelf.database.writing() as session:
        lock(session, bundle_id)
        judged = select(Judgement).filter_by(bundle_id=bundle_id, case_id=Case.id).exists()
        still = select(Case.id).where(Case.id.in_(fresh), ~judged)
        rows = [
            {
                "case_id": case_id,
                "bundle_id": bundle_id,
                "fingerprint": f"{fresh[case_id].fingerprint:x}",
                **fresh[case_id].result._asdict(),
            }
            for case_id in session.scalars(still.with_for_update(read=True, skip_locked=True))
        ]
        if rows:
            session.execute(insert(Judgement), rows)
