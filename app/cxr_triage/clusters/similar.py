"""A case's group, and the reviewed cases of other patients that are most like it."""

import numpy as np
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from cxr_triage.accounts.audit import audit
from cxr_triage.cases.queries import get_case
from cxr_triage.cases.record import Record
from cxr_triage.cases.schemas import ModelView
from cxr_triage.cases.tables import Case
from cxr_triage.clusters.examples import find_examples, list_marks, list_patient_marks
from cxr_triage.clusters.latents import Reading, read_latent, unpack
from cxr_triage.clusters.schemas import GroupView, Similar, SimilarCase
from cxr_triage.clusters.serving import find_served, open_index
from cxr_triage.clusters.space import Points, find_nearest
from cxr_triage.clusters.tables import Grouping, Latent
from cxr_triage.errors import CxrTriageError
from cxr_triage.review.blindness import in_blind_mode
from cxr_triage.review.withholding import find_withheld

SIMILAR_CASES = 6
# For each one wanted. A patient in intensive care has dozens of radiographs that are all alike.
SHORTLISTS = (3, 30, 300)


class NothingToShowError(CxrTriageError):
    status = 409


async def show_similar(
    record: Record, case_id: str, actor: str, count: int = SIMILAR_CASES, *, in_viewer: bool = False
) -> Similar:
    """The API withholds nothing, as for a case. The trail then shows its reader as not blind."""
    triage, grouping = await run_in_threadpool(find_served, record)

    def look_up() -> tuple[Case, Grouping, Reading | None]:
        with record.database.reading() as session:
            case = get_case(session, case_id)
            if grouping is None:
                message = "The serving bundle has no groups yet. Run `cxr-triage clusters`."
                raise NothingToShowError("no_groups", message)
            # In blind mode even after the reader's verdict, since these are other cases' verdicts.
            if in_viewer and (
                in_blind_mode(session, actor) or find_withheld(session, [case.id], actor)
            ):
                raise NothingToShowError("withheld", "Similar cases are hidden in a blind read.")
            kept = select(Latent.leaning, Latent.features).filter_by(model_id=grouping.model_id)
            row = session.execute(kept.filter_by(case_id=case.id)).first()
            return case, grouping, row and Reading(*row)

    case, grouping, reading = await run_in_threadpool(look_up)
    reading = reading or await record.run(read_latent, record.images, triage, case.sha256)
    return await run_in_threadpool(_describe, record, grouping, case, reading, actor, count)


def _describe(
    record: Record, grouping: Grouping, case: Case, reading: Reading | None, actor: str, count: int
) -> Similar:
    group, items = None, []
    if reading:
        points = grouping.space.place(unpack([reading.features]))
        if own := [one for one in grouping.groups if one.leaning == reading.leaning]:
            (nearest,) = find_nearest(points, np.stack([one.centroid for one in own]))
            group = GroupView.model_validate(own[nearest])
        items = _find_similar(record, grouping, case, points[0], count)
    with record.database.writing() as session:
        audit(session, actor, "similar.viewed", case.id)
        if items:
            audit(session, actor, "example.listed", *(item.id for item in items))
    return Similar(model=ModelView.model_validate(grouping), group=group, items=items)


def _find_similar(
    record: Record, grouping: Grouping, case: Case, point: Points, count: int
) -> list[SimilarCase]:
    index = open_index(record.database, grouping.id)
    for factor in SHORTLISTS:
        nearest = index.search(grouping, point, factor * count)
        with record.database.reading() as session:
            taken = list_patient_marks(session, case)
            listed = Latent.case_id == Case.id, Latent.id.in_(nearest)
            examples = find_examples(session, Latent.id, *listed)
        items = []
        for latent_id, likeness in nearest.items():
            if (other := examples.get(latent_id)) and taken.isdisjoint(marks := list_marks(other)):
                taken |= marks
                items.append(SimilarCase(**other._asdict(), likeness=round(likeness, 4)))
        if len(items) >= count or len(nearest) < factor * count:
            break
    return items[:count]
