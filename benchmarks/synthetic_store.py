"""Fills an empty store with synthetic cases in bulk, as a busy region would over some years.

No hook runs: the worklist's rows are written here. The cases have no original, or all share one.
"""

import hashlib
import random
import uuid
from collections import defaultdict
from datetime import date, datetime, timedelta
from itertools import accumulate, product
from types import SimpleNamespace
from typing import Any

import numpy as np
from sqlalchemy import insert, literal, select

from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.cases.tables import Case, Review
from cxr_triage.clusters.latents import pack
from cxr_triage.clusters.tables import Latent
from cxr_triage.database import Database, now
from cxr_triage.pacs.outbound.tables import Delivery
from cxr_triage.review.tables import SearchTerm, WorklistEntry
from cxr_triage.review.terms import list_terms
from cxr_triage.triage import CLASSES
from cxr_triage.triage.gates import GATES
from cxr_triage.triage.referral import EITHER_DISEASE, OTHER_ABNORMALITY, OUT_OF_DISTRIBUTION

CASES_PER_TRANSACTION = 20_000
REFERRED_SHARE = 0.3
BLIND_SHARE = 0.05
# Of the cases that join the worklist, those among the newest 2% are still waiting.
WAITING_SHARE = 0.02

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
FAMILY_NAMES = ["".join(parts).title() + "test" for parts in product(_SYLLABLES, repeat=2)]
random.Random(0).shuffle(FAMILY_NAMES)
GIVEN_NAMES = [name.removesuffix("test") for name in FAMILY_NAMES[-300:]]
# The commonest family name is that of about 1% of the patients, as Smith is in England.
_FAMILY_WEIGHTS = list(accumulate(1 / (rank + 15) for rank in range(len(FAMILY_NAMES))))

SENDERS = [*((f"PACS{n}", "cstore") for n in range(6)), ("archive", "stow"), ("ris", "api")]
REASONS = [EITHER_DISEASE, OTHER_ABNORMALITY, OUT_OF_DISTRIBUTION, GATES["lateral_view"]]


def fill_store(
    database: Database, count: int, *, days: int = 730, seed: int = 0, **shared: Any
) -> None:
    """`count` cases, spread evenly over the `days` up to now, with their reviews and entries.

    `shared` gives columns that are the same in every case, such as `model_id` or `sha256`.
    """
    chance = random.Random(seed)
    patients = [_make_patient(chance, number) for number in range(count // 3 + 1)]
    step = timedelta(days=days) / count
    start = now() - step * count
    review_id = 0
    for first in range(0, count, CASES_PER_TRANSACTION):
        rows = defaultdict(list)
        for number in range(first, min(first + CASES_PER_TRANSACTION, count)):
            case = _make_case(chance, number, start + step * number) | chance.choice(patients)
            case |= {"model_id": "synthetic", **shared}
            rows[Case].append(case)
            rows[SearchTerm] += list_terms(SimpleNamespace(**case))
            created = {"at": case["received_at"], "actor": "synthetic", "action": "case.created"}
            rows[AuditEvent].append({**created, "case_id": case["id"]})
            referred = case["decision"] == "refer"
            if not referred and chance.random() >= BLIND_SHARE:
                continue
            entry = {
                "case_id": case["id"],
                "cause": "referred" if referred else "blind_sample",
                "priority": case["priority"] if referred else "medium",
                "listed_at": case["received_at"],
                "closed_at": None,
                "review_id": None,
            }
            if number < count * (1 - WAITING_SHARE):
                review_id += 1  # The store was empty, so this is the id that it will give.
                rows[Review].append(review := _make_review(chance, case))
                entry |= {"closed_at": review["created_at"], "review_id": review_id}
            rows[WorklistEntry].append(entry)
        with database.writing() as session:
            connection = session.connection()
            _enlarge_cache(database, connection)
            for table, values in rows.items():
                connection.execute(insert(table), values)
    database.close()  # Its connections have the large cache, which the service's do not.


def add_latents(database: Database, model_id: str, width: int) -> None:
    """One for each reviewed case. As with real features, a few directions hold most variance."""
    chance = np.random.default_rng(0)
    directions = chance.normal(size=(64, width)) / np.arange(1, 65)[:, None]
    reviewed = select(Case.id, Case.leaning).where(Case.reviews.any()).order_by(Case.id)
    with database.writing() as session:
        for some in session.execute(reviewed).partitions(CASES_PER_TRANSACTION):
            features = 5 + chance.normal(size=(len(some), len(directions))) @ directions
            rows = [
                {"case_id": case_id, "leaning": leaning or "normal", "features": pack(own)}
                for (case_id, leaning), own in zip(some, features, strict=True)
            ]
            session.connection().execute(insert(Latent).values(model_id=model_id), rows)


def add_deliveries(database: Database) -> None:
    """One for each case, and all of them sent."""
    same = {"destination": "pacs", "version": 1, "status": "preliminary", "state": "sent"}
    same |= dict.fromkeys(("awaits_reading", "concealed", "disputed"), False) | {"waived": []}
    values = {name: literal(value, Delivery.__table__.c[name].type) for name, value in same.items()}
    values |= dict.fromkeys(("case_id", "report_id", "message_id"), Case.id)
    values |= dict.fromkeys(("created_at", "due_at", "trying_since", "sent_at"), Case.received_at)
    rows = select(*(value.label(name) for name, value in values.items()))
    with database.writing() as session:
        _enlarge_cache(database, session.connection())
        session.execute(insert(Delivery).from_select(values, rows.order_by(Case.received_at)))
    database.close()


def _enlarge_cache(database: Database, connection: Any) -> None:
    if database.is_sqlite:
        connection.exec_driver_sql("PRAGMA cache_size = -1000000")


def _make_patient(chance: random.Random, number: int) -> dict:
    (family,) = chance.choices(FAMILY_NAMES, cum_weights=_FAMILY_WEIGHTS)
    age = chance.randrange(18, 95)
    return {
        "patient_id": f"SYN-{number:07}",
        "patient_name": f"{family}^{chance.choice(GIVEN_NAMES)}",
        "birth_date": date(2024 - age, 1, 1),
        "age_years": age,
        "sex": chance.choice("FM"),
    }


def _make_case(chance: random.Random, number: int, received_at: datetime) -> dict:
    sender, door = chance.choice(SENDERS)
    digest = hashlib.sha256(str(number).encode()).hexdigest()
    referred = chance.random() < REFERRED_SHARE
    reasons = chance.choices(REASONS, (10, 4, 3, 1)) if referred else []
    (leaning,) = chance.choices(CLASSES, (6, 3, 1))
    nearest, margin = abs(chance.gauss(4, 1)), chance.uniform(0, 2) + 2 * (not referred)
    confidence = chance.uniform(0.5, 0.9) if referred else chance.uniform(0.9, 1)
    figures = {
        "leaning": leaning,
        "confidence": confidence,
        "margin": margin,
        "margin_threshold": 1.5,
        "probabilities": {
            name: round(confidence if name == leaning else (1 - confidence) / 2, 6)
            for name in CLASSES
        },
        "distances": {name: round(nearest + margin * (name != leaning), 6) for name in CLASSES},
    }
    if reasons and reasons[0].code in GATES:
        figures = dict.fromkeys(figures)
    return figures | {
        "id": str(uuid.UUID(int=chance.getrandbits(128), version=4)),
        "received_at": received_at,
        "door": door,
        "sender": sender,
        "sha256": digest,
        "picture_sha256": digest,
        "media_type": "application/dicom",
        "pixel_rows": 2000,
        "pixel_columns": 2000,
        "accession_number": f"ACC{number:08}",
        "study_instance_uid": f"2.25.{number}1",
        "series_instance_uid": f"2.25.{number}2",
        "sop_instance_uid": f"2.25.{number}3",
        "studied_at": received_at.replace(tzinfo=None) - timedelta(minutes=5),
        "modality": "DX",
        "body_part": "CHEST",
        "view_position": chance.choice(("PA", "AP")),
        "device": f"Synthetic room {chance.randrange(12)}",
        "decision": "refer" if referred else "predict",
        "label": None if referred else leaning,
        "priority": "routine" if figures["leaning"] in ("normal", None) else "high",
        "reasons": [
            {"code": reason.code, "message": reason.message, "next_step": reason.next_step}
            for reason in reasons
        ],
        "extent": [0.0, 0.0, 1.0, 1.0],
    }


def _make_review(chance: random.Random, case: dict) -> dict:
    agrees = chance.random() < (case["confidence"] or 0)
    return {
        "case_id": case["id"],
        "created_at": case["received_at"] + timedelta(minutes=chance.lognormvariate(3.5, 1)),
        "reviewer": f"user:synthetic#{chance.randrange(20)}",
        "label": case["leaning"] if agrees else chance.choice((*CLASSES, "other")),
        "blind": case["decision"] == "predict",
    }
