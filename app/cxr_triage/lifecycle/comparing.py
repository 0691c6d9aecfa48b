"""Two bundles side by side, on the cases of patients that neither has seen."""

from collections import Counter
from collections.abc import Callable, Sequence, Set
from datetime import datetime

from pydantic import BaseModel, computed_field
from sqlalchemy import ColumnElement, and_, func, select
from sqlalchemy.orm import Session

from cxr_triage import NOTICE
from cxr_triage.cases.reviewed import (
    IDENTITY,
    Facts,
    ReviewedCase,
    group_patients,
    list_identities,
    list_reviewed,
)
from cxr_triage.cases.tables import Case
from cxr_triage.export.tables import ExportedPicture
from cxr_triage.lifecycle.judging import Judged, Mapper, in_parts, judge_cases
from cxr_triage.lifecycle.rule import MEASURES, Difference, Finding, Pair, Result, overall, weigh
from cxr_triage.lifecycle.shelf import Shelf
from cxr_triage.settings import Settings
from cxr_triage.triage import Triage

# The latest reviewed cases, and a sample of the others from the same time.
MAX_REVIEWED, MAX_UNREAD = 10_000, 5000
# With all their patients' other cases, which bounds the memory that a comparison takes.
CASES_IN_HAND = 2000

_FACTS = select(*IDENTITY, Case.sha256, Case.model_id, Case.decision, Case.leaning)
# By each kind of identity, the cases that have one of some values. Each has an index to use.
_LINKS: dict[str, Callable[[Sequence[str]], ColumnElement[bool]]] = {
    "case": Case.id.in_,
    "id": lambda ids: Case.patient_id.in_(
        {x for one in ids for x in (one, one.lower(), one.upper())}
    ),
    "name": lambda names: and_(Case.patient_id.is_(None), Case.patient_name.in_(names)),
    "study": Case.study_instance_uid.in_,
    "picture": Case.picture_sha256.in_,
}


class Comparison(BaseModel):
    serving_id: str
    candidate_id: str
    # The cases that count: with a verdict, and without.
    reviewed: int
    unread: int
    # Those of the reviewed cases. Each counts once, however many images are theirs.
    patients: int
    # The other reviewed cases, by cause.
    left_out: dict[str, int]
    differences: dict[str, Difference]
    notice: str = NOTICE

    @computed_field  # type: ignore[prop-decorator]
    @property
    def finding(self) -> Finding:
        return overall(self.differences)

    @property
    def passed(self) -> bool:
        return self.finding in ("better", "no_worse")


def read_margins(settings: Settings) -> dict[str, float]:
    return {name: getattr(settings, f"margin_{name}") for name in MEASURES}


def compare_bundles(shelf: Shelf, serving: Triage, candidate: Triage, mapper: Mapper) -> Comparison:
    """Neither bundle need be in the store."""
    with shelf.database.reading() as session:
        reviewed = list_reviewed(session, MAX_REVIEWED)
    # A prediction on a picture that a reader found unfit is wrong, so those cases count.
    settled = [case for case in reviewed if case.fault in (None, "unreadable", "not_judged")]
    left_out = Counter[str](case.fault or "" for case in reviewed)
    bench = _Bench(shelf, serving, candidate, mapper)
    unseen = bench.pair([case.id for case in settled])
    pairs = [_label(unseen[case.id], case) for case in settled if case.id in unseen]

    unread_weight = 1.0
    if pairs:
        since = next(case.received_at for case in settled if case.id in unseen)
        # Training took some of the reviewed cases, so the unread ones are thinned to match.
        kept = len(pairs) / sum(case.received_at >= since for case in settled)
        with shelf.database.reading() as session:
            sample, unread_count = _sample_unread(session, since, kept)
        unread = bench.pair(sample).values()
        unread_weight = kept * unread_count / len(unread) if unread else 1.0
        pairs += unread

    with_verdict = sum(pair.label is not None for pair in pairs)
    pairs = [pair for pair in pairs if pair.serving.leaning or pair.candidate.leaning]
    counted = sum(pair.label is not None for pair in pairs)
    lost = sum(case.id in bench.lost for case in settled)
    causes = {
        "seen": len(settled) - with_verdict - lost,
        "lost": lost,
        "turned_away": with_verdict - counted,
        **{fault: left_out[fault] for fault in ("disputed", "awaiting_reader", "copy")},
    }
    return Comparison(
        serving_id=serving.bundle.id,
        candidate_id=candidate.bundle.id,
        reviewed=counted,
        unread=len(pairs) - counted,
        patients=len({pair.patient for pair in pairs if pair.label}),
        left_out={cause: count for cause, count in causes.items() if count},
        differences=weigh(pairs, read_margins(shelf.settings), unread_weight),
    )


class _Bench:
    def __init__(self, shelf: Shelf, serving: Triage, candidate: Triage, mapper: Mapper) -> None:
        self.shelf, self.serving, self.candidate, self.mapper = shelf, serving, candidate, mapper
        self.seen = serving.bundle.seen | candidate.bundle.seen
        self.lost: set[str] = set()

    def pair(self, case_ids: Sequence[str]) -> dict[str, Pair]:
        """Both results for each case, unless either bundle has seen a picture of its patient."""
        parts = in_parts(case_ids, CASES_IN_HAND)
        return {key: pair for part in parts for key, pair in self._pair_part(part).items()}

    def _pair_part(self, case_ids: Sequence[str]) -> dict[str, Pair]:
        with self.shelf.database.reading() as session:
            cases = _find_patients_cases(session, case_ids)
            exported = _find_exported(session, list(cases), self.seen)
        # By their lowest case id, which names a patient alike in every part.
        patients = group_patients(cases[case_id] for case_id in sorted(cases))
        asked = [cases[case_id] for case_id in case_ids if case_id in cases]
        judged: dict[str, Judged] = {}
        seen = {patients[case_id] for case_id in exported}
        # A patient's other cases are opened only if those that were asked for leave it in doubt.
        for group in (asked, list(cases.values())):
            waiting = [c for c in group if c.id not in judged and patients[c.id] not in seen]
            judged |= self._judge(self.candidate, waiting)
            seen |= {patients[c.id] for c in waiting if self._may_have_seen(judged.get(c.id))}
        clean = [case for case in asked if patients[case.id] not in seen]

        results = {case.id: Result(case.decision == "predict", case.leaning) for case in clean}
        stale = [case for case in clean if case.model_id != self.serving.bundle.id]
        results |= {key: one.result for key, one in self._judge(self.serving, stale).items()}
        return {
            case.id: Pair(patients[case.id], results[case.id], judged[case.id].result)
            for case in clean
            if case.id not in self.lost
        }

    def _judge(self, triage: Triage, cases: Sequence[Facts]) -> dict[str, Judged]:
        judged = judge_cases(self.shelf, triage, [(c.id, c.sha256) for c in cases], self.mapper)
        self.lost |= {case.id for case in cases} - judged.keys()
        return judged

    def _may_have_seen(self, judged: Judged | None) -> bool:
        return judged is None or judged.fingerprint in self.seen


def _label(pair: Pair, case: ReviewedCase) -> Pair:
    return pair._replace(label=case.label, typical=case.referred or case.drawn)


def _find_patients_cases(session: Session, case_ids: Sequence[str]) -> dict[str, Facts]:
    """These cases, and all that share a patient or a picture with them, however far removed."""
    cases: dict[str, Facts] = {}
    followed: set[tuple[str, str]] = set()
    new = {("case", case_id) for case_id in case_ids}
    while new:
        found = {
            case.id: case
            for kind, having in _LINKS.items()
            for some in in_parts([value for own, value in new if own == kind])
            for case in session.execute(_FACTS.where(having(some)))
        }
        cases |= found
        new = {one for case in found.values() for one in list_identities(case)} - followed
        followed |= new
    return cases


def _sample_unread(session: Session, since: datetime, share: float) -> tuple[list[str], int]:
    """That share of the unreviewed cases since a time, and how many they are in all."""
    unread = select(Case.id).where(Case.received_at >= since, ~Case.reviews.any())
    count = session.scalar(unread.with_only_columns(func.count(Case.id))) or 0
    # Ids are random, so the lowest are a fair sample, and much the same one next time.
    lowest = unread.order_by(Case.id).limit(min(round(share * count), MAX_UNREAD))
    return list(session.scalars(lowest)), count


def _find_exported(session: Session, case_ids: Sequence[str], seen: Set[int]) -> set[str]:
    """The cases of which an exported copy is among those fingerprints."""
    copies = select(ExportedPicture.case_id, ExportedPicture.fingerprint)
    return {
        case_id
        for some in in_parts(case_ids)
        for case_id, picture in session.execute(copies.where(ExportedPicture.case_id.in_(some)))
        if int(picture, 16) in seen
    }
