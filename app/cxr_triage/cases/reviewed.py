"""The reviewed cases, each with the verdict that stands, and as labelled rows to learn from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import Row as Columns
from sqlalchemy import exists, select
from sqlalchemy.orm import Session, aliased

from cxr_triage.accounts.audit import audit
from cxr_triage.cases.images import ImageStore
from cxr_triage.cases.studies import LABELS_BY_URGENCY
from cxr_triage.cases.tables import Case, Review
from cxr_triage.cases.worklist import IS_OPEN, Cause, WorklistEntry
from cxr_triage.database import Database, StoreUnavailableError, open_existing_database
from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.manifest import Row
from cxr_triage.imaging import ImageError, Radiograph, read_radiograph
from cxr_triage.settings import Settings

Fault = Literal["disputed", "awaiting_reader", "unreadable", "not_judged", "copy"]
FAULTS: dict[Fault, str] = {
    "disputed": "readers gave the picture different labels",
    "awaiting_reader": "it waits for another reader",
    "unreadable": "its verdict is `unreadable`",
    "not_judged": "the model turned it away, so it may not be an adult's frontal chest",
    "copy": "an earlier case has the same picture",
}
CASES_PER_TRANSACTION = 1000

# What tells whose radiograph a case is.
IDENTITY = (
    Case.id,
    Case.patient_id,
    Case.patient_name,
    Case.study_instance_uid,
    Case.picture_sha256,
)
Facts = Columns[*tuple[Any, ...]]


@dataclass(frozen=True, slots=True)
class ReviewedCase:
    id: str
    sha256: str
    received_at: datetime
    # Of the verdicts that no amendment has replaced, the most urgent, as reports give it.
    label: str
    # Why that label is not one to learn or measure by.
    fault: Fault | None
    # The id of the patient's earliest reviewed case: it groups them and names nobody.
    patient: str
    view: str | None
    sex: str | None
    age: float | None
    # Whether its own bundle referred it, and if not, whether the blind sample drew it.
    referred: bool
    drawn: bool


@dataclass(frozen=True, slots=True)
class CaseRow(Row):
    """A row that is read from the image store into memory. `path` only names it: case/ID."""

    load: Callable[[], Radiograph] = field(kw_only=True, compare=False, repr=False)

    @property
    def case_id(self) -> str:
        return self.path.name

    def read(self) -> Radiograph:
        return self.load()


@contextmanager
def open_store(settings: Settings) -> Iterator[tuple[Database, ImageStore]]:
    """The service's database and images, for a command that runs beside it."""
    with closing(open_existing_database(settings)) as database:
        database.migrate()
        yield database, ImageStore(settings)


def list_reviewed(session: Session, latest: int | None = None) -> list[ReviewedCase]:
    """Every case that has a review, or the latest few, oldest first. Showing one needs an audit."""
    amendment, entry = aliased(Review), WorklistEntry
    own = entry.case_id == Case.id
    standing = (
        select(
            *(*IDENTITY, Case.sha256, Case.received_at, Case.decision),
            *(Case.view_position, Case.sex, Case.age_years, Case.leaning, Review.label),
            exists().where(own, IS_OPEN).label("waits"),
            exists().where(own, entry.cause == Cause.BLIND_SAMPLE).label("drawn"),
        )
        .join_from(Review, Case)
        .where(~exists().where(amendment.amends == Review.id))
        .order_by(Case.received_at, Case.id)
    )
    if latest:
        newest = select(Case.id).where(Case.reviews.any()).order_by(Case.received_at.desc())
        standing = standing.where(Review.case_id.in_(newest.limit(latest).correlate(None)))
    cases: dict[str, Facts] = {}
    labels: dict[str, set[str]] = defaultdict(set)
    copies: dict[str, list[str]] = defaultdict(list)
    for case in session.execute(standing):
        if cases.setdefault(case.id, case) is case:
            copies[case.picture_sha256].append(case.id)
        labels[case.id].add(case.label)
    patients = group_patients(cases.values())

    def find_fault(case: Facts) -> Fault | None:
        twins = copies[case.picture_sha256]
        # Judged for the first of a picture's copies alone, however many they are.
        if twins[0] != case.id:
            return "copy"
        if len(set().union(*(labels[twin] for twin in twins))) > 1:
            return "disputed"
        if case.waits:
            return "awaiting_reader"
        if case.label == "unreadable":
            return "unreadable"
        return None if case.leaning else "not_judged"

    return [
        ReviewedCase(
            id=case.id,
            sha256=case.sha256,
            received_at=case.received_at,
            label=max(labels[case.id], key=LABELS_BY_URGENCY.index),
            fault=find_fault(case),
            patient=patients[case.id],
            view=case.view_position,
            sex=case.sex,
            age=case.age_years,
            referred=case.decision == "refer",
            drawn=case.drawn,
        )
        for case in cases.values()
    ]


def lend_rows(
    database: Database, images: ImageStore, cases: Iterable[ReviewedCase], actor: str, action: str
) -> list[CaseRow]:
    """The cases without a fault, as rows with no split, once the audit trail has `action`."""
    rows = [
        CaseRow(
            Path("case", case.id),
            case.label,
            patient=case.patient,
            view=case.view,
            sex=case.sex,
            age=case.age,
            load=partial(read_original, images, case.sha256),
        )
        for case in cases
        if case.fault is None
    ]
    audit_all(database, actor, action, [row.case_id for row in rows])
    return rows


def audit_all(database: Database, actor: str, action: str, case_ids: Sequence[str]) -> None:
    """In short transactions, so that intake does not wait."""
    for start in range(0, len(case_ids), CASES_PER_TRANSACTION):
        with database.writing() as session:
            audit(session, actor, action, *case_ids[start : start + CASES_PER_TRANSACTION])


def read_original(images: ImageStore, sha256: str) -> Radiograph:
    """A lost original is an ImageError, and costs one case. An outage stops the work."""
    try:
        return read_radiograph(images.get(sha256))
    except StoreUnavailableError:
        raise
    except CxrTriageError as error:
        raise ImageError(error.code, error.message) from None


def list_identities(case: Facts) -> list[tuple[str, str]]:
    """Issuers are ignored: to join two patients costs little, and to part one leaks."""
    facts = {
        "id": case.patient_id,
        "name": None if case.patient_id else case.patient_name,
        "study": None if case.patient_id else case.study_instance_uid,
        "picture": case.picture_sha256,
    }
    return [(kind, value) for kind, value in facts.items() if value]


def group_patients(cases: Iterable[Facts]) -> dict[str, str]:
    """For each case, the first one that a chain of shared identities leads to."""
    identities = {
        case.id: [(kind, value.casefold()) for kind, value in list_identities(case)]
        for case in cases
    }
    holders = defaultdict(list)
    for key, own in identities.items():
        for identity in own:
            holders[identity].append(key)
    firsts: dict[str, str] = {}
    for first in identities:
        reached = [first]
        while reached:
            if (key := reached.pop()) not in firsts:
                firsts[key] = first
                reached += [other for one in identities[key] for other in holders.pop(one, ())]
    return firsts
