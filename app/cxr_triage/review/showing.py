"""Cases as one reader may see them. What the pages learn of a case is made and audited here."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from pydantic_core import to_json
from sqlalchemy import BindParameter, bindparam, select
from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.cases.conflicts import same_patient
from cxr_triage.cases.reviews import standing_reviews
from cxr_triage.cases.schemas import FlagView, ReviewView
from cxr_triage.cases.studies import find_study
from cxr_triage.cases.tables import Case, Flag, Review
from cxr_triage.cases.worklist import IS_OPEN, Cause, WorklistEntry
from cxr_triage.review.blindness import in_blind_mode, is_withheld
from cxr_triage.review.claims import find_holders
from cxr_triage.review.pictures import encode_heat_map

MAX_PRIORS = 30

Shown = dict[str, Any]

_FACTS = (
    *("id", "patient_id", "sex", "age_years", "birth_date", "accession_number", "view_position"),
    *("studied_at", "received_at", "file_name", "door", "sender", "device"),
)
_IDENTITY = ("patient_name", "sex", "birth_date")
_RESULT = ("decision", "leaning", "reasons")
_FIGURES = ("confidence", "distances", "margin", "margin_threshold", "model_id")

_IDS: BindParameter[Any] = bindparam("ids", expanding=True)
_SHOWN = (*_FACTS, *_RESULT, "patient_name")
_LISTED = select(*(getattr(Case, name) for name in _SHOWN)).where(Case.id.in_(_IDS))
_FLAGS = select(Flag.__table__).where(Flag.case_id.in_(_IDS)).order_by(Flag.code)
_REVIEWS = (
    select(Review.id, Review.case_id, Review.reviewer, Review.label, Review.amends)
    .where(Review.case_id.in_(_IDS))
    .order_by(Review.id)
)
_ENTRIES = select(WorklistEntry.__table__).where(WorklistEntry.case_id.in_(_IDS), IS_OPEN)


@dataclass(frozen=True)
class Reader:
    actor: str
    blind_mode: bool

    @classmethod
    def of(cls, session: Session, actor: str) -> Reader:
        return cls(actor, in_blind_mode(session, actor))


def load_listed(session: Session, case_ids: Sequence[str]) -> list[Any]:
    """Stand-ins for cases, with what their rows show. Whole `Case`s take far longer to load."""
    execute, wanted = session.connection().execute, {"ids": list(case_ids)}
    cases = {
        row.id: SimpleNamespace(**row._asdict(), flags=[], reviews=[])
        for row in execute(_LISTED, wanted)
    }
    wanted = {"ids": list(cases)}
    for flag in execute(_FLAGS, wanted):
        cases[flag.case_id].flags.append(flag)
    for review in execute(_REVIEWS, wanted):
        cases[review.case_id].reviews.append(review)
    return [cases[case_id] for case_id in case_ids if case_id in cases]


def show_rows(session: Session, reader: Reader, cases: Sequence[Case]) -> list[Shown]:
    """Pass those that are sent on to `audit_rows`. A row's `digest` changes when the row does."""
    listed = session.execute(_ENTRIES, {"ids": [case.id for case in cases]})
    entries: dict[str, Any] = {entry.case_id: entry for entry in listed}
    holders = find_holders(session)
    rows = [_show_row(reader, case, entries.get(case.id), holders.get(case.id)) for case in cases]
    return [row | {"digest": hashlib.sha256(to_json(row)).hexdigest()[:20]} for row in rows]


def audit_rows(session: Session, reader: Reader, verb: str, rows: Iterable[Shown]) -> None:
    by_action: dict[str, list[str]] = {}
    for row in rows:
        action = f"case.{verb}" if row.get("result") else f"case.{verb}_blind"
        by_action.setdefault(action, []).append(row["id"])
    for action, case_ids in by_action.items():
        audit(session, reader.actor, action, *case_ids)


def show_case(session: Session, reader: Reader, case: Case) -> Shown:
    """All that the viewer shows, but for the pixels."""
    (shown,) = show_rows(session, reader, [case])
    shown |= {"revision": len(case.reviews), "reviews": [], "priors": _show_priors(session, case)}
    laterals = find_study(session, case).unread_laterals
    shown["unread_lateral"] = next((other.id for other in laterals if other.id != case.id), None)
    if shown["result"]:
        shown["result"] |= _pick(case, _FIGURES) | {"heat_map": encode_heat_map(case)}
        standing = standing_reviews(case)
        shown["reviews"] = [
            ReviewView.model_validate(review).model_dump()
            | {"reviewer": name_actor(review.reviewer), "mine": review.reviewer == reader.actor}
            | {"standing": review in standing}
            for review in case.reviews
        ]
    audit_rows(session, reader, "viewed", [shown])
    audit_rows(session, reader, "listed", shown["priors"])
    return shown


def name_actor(actor: str) -> str:
    return actor.partition(":")[2].rpartition("#")[0]


def _show_row(reader: Reader, case: Case, entry: WorklistEntry | None, holder: str | None) -> Shown:
    withheld = is_withheld(case, entry, reader.actor, reader.blind_mode)
    standing = [] if withheld else standing_reviews(case)
    # That a case was referred, or that it was not, is part of the result too.
    names_cause = entry and (entry.cause == Cause.SECOND_OPINION or not reader.blind_mode)
    return _pick(case, _FACTS) | {
        "patient_name": _spell_name(case.patient_name),
        "flags": [FlagView.model_validate(flag).model_dump() for flag in case.flags],
        "result": None if withheld else _pick(case, _RESULT),
        "verdicts": [review.label for review in standing],
        "claimed_by": name_actor(holder) if holder and holder != reader.actor else None,
        "waiting": entry
        and {
            "since": entry.listed_at,
            "cause": entry.cause if names_cause else None,
            "priority": None if withheld else entry.priority,
            "asked_by_me": entry.asked_by == reader.actor,
        },
    }


def _show_priors(session: Session, case: Case) -> list[Shown]:
    """The patient's other radiographs, newest first, and nothing of what the model made of them."""
    if case.patient_id is None:  # A name alone does not say who someone is.
        return []
    others = select(Case).where(Case.patient_id == case.patient_id, Case.id != case.id)
    found: Any = session.scalars(others.order_by(Case.received_at.desc()).limit(MAX_PRIORS))
    priors = [other for other in found if same_patient(case, other)]
    return [
        _pick(prior, ("id", "patient_id", "studied_at", "received_at", "view_position"))
        | {
            "patient_name": _spell_name(prior.patient_name),
            "earlier": _taken_at(prior) < _taken_at(case),
            "details_differ": _pick(prior, _IDENTITY) != _pick(case, _IDENTITY),
        }
        for prior in sorted(priors, key=_taken_at, reverse=True)
    ]


def _taken_at(case: Case) -> tuple[Any, ...]:
    return case.studied_at or case.received_at.replace(tzinfo=None), case.received_at


def _spell_name(name: str | None) -> str | None:
    """DICOM's Family^Given^Middle (PS3.5 6.2) as a worklist writes it, in each script given."""
    spelt = []
    for script in (name or "").split("="):
        family, *others = script.split("^")
        spelt.append(", ".join(filter(None, [family, " ".join(filter(None, others))])))
    return " / ".join(filter(None, spelt)) or None


def _pick(case: Case, names: Iterable[str]) -> Shown:
    return {name: getattr(case, name) for name in names}
