"""Working out and keeping the latents of reviewed cases. Intake has no part in it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, exists, insert, select
from sqlalchemy.orm import Session

from cxr_triage.cases.images import ImageStore
from cxr_triage.cases.intake import Assessor
from cxr_triage.cases.reviewed import read_original
from cxr_triage.cases.tables import Case
from cxr_triage.clusters.tables import Latent
from cxr_triage.database import Database, lock
from cxr_triage.imaging import ImageError
from cxr_triage.triage.density import l2_normalise

CASES_PER_TRANSACTION = 50
_STORED = np.dtype("<f2")


class Reading(NamedTuple):
    leaning: str
    features: bytes


def pack(features: NDArray[np.float32]) -> bytes:
    return l2_normalise(features).astype(_STORED).tobytes()


def unpack(packed: Sequence[bytes]) -> NDArray[np.float32]:
    """One row for each."""
    return np.frombuffer(b"".join(packed), _STORED).reshape(len(packed), -1).astype(np.float32)


def read_latent(images: ImageStore, triage: Assessor, sha256: str) -> Reading | None:
    """None for a picture that the bundle turns away."""
    assessment = triage.assess(read_original(images, sha256))
    if assessment.forward is None or assessment.decision.leaning is None:
        return None
    return Reading(assessment.decision.leaning, pack(assessment.forward.evidence.features[0]))


def try_latent(images: ImageStore, triage: Assessor, sha256: str) -> Reading | None:
    """Among many cases, a lost original costs only its own."""
    try:
        return read_latent(images, triage, sha256)
    except ImageError:
        return None


def lacks_latent(model_id: str) -> ColumnElement[bool]:
    return ~exists().where(Latent.case_id == Case.id, Latent.model_id == model_id)


def keep_latents(
    database: Database, model_id: str, readings: Iterable[tuple[str, Reading | None]]
) -> None:
    """A few at a time, by case id, so that a run that is cut short loses little."""
    made = ((case_id, reading) for case_id, reading in readings if reading)
    while some := dict(islice(made, CASES_PER_TRANSACTION)):
        with database.writing() as session:
            _add(session, model_id, some)


def hold_cases(session: Session, which: ColumnElement[bool]) -> Sequence[str]:
    """Those that are not erased, and now will not be before this transaction ends."""
    held = select(Case.id).where(which).with_for_update(read=True, key_share=True)
    return session.scalars(held).all()


def _add(session: Session, model_id: str, readings: Mapping[str, Reading]) -> None:
    lock(session, f"latents:{model_id}")  # Another process may be at the same cases.
    rows = [
        {"case_id": case_id, "model_id": model_id, **readings[case_id]._asdict()}
        for case_id in hold_cases(session, Case.id.in_(readings) & lacks_latent(model_id))
    ]
    if rows:
        session.connection().execute(insert(Latent), rows)
