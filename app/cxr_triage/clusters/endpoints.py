"""The page of groups, and each case's group and similar cases for the viewer and the API."""

from typing import Annotated

from fastapi import Path, Query, Request, Response

from cxr_triage.accounts.access import AnyRole, Radiologist, guarded_router, page_router
from cxr_triage.cases.record import TheRecord
from cxr_triage.clusters.groups import name_group, show_exemplars
from cxr_triage.clusters.schemas import MAX_NAME_LENGTH, Naming, Similar
from cxr_triage.clusters.serving import find_served
from cxr_triage.clusters.similar import SIMILAR_CASES, NothingToShowError, show_similar
from cxr_triage.review.blindness import in_blind_mode
from cxr_triage.review.showing import name_actor
from cxr_triage.review.wording import WORDS
from cxr_triage.web.pages import render

api = guarded_router("/api/v1/cases", tags=["cases"])
pages = page_router()


@api.get("/{case_id}/similar")
async def list_similar_cases(
    case_id: str,
    principal: AnyRole,
    record: TheRecord,
    limit: Annotated[int, Query(ge=1, le=20)] = SIMILAR_CASES,
) -> Similar:
    """The case's latent group, and the reviewed cases of other patients that are most like it."""
    return await show_similar(record, case_id, principal.actor, limit)


@pages.get("/reading/cases/{case_id}/similar")
async def get_similar(case_id: str, principal: Radiologist, record: TheRecord) -> Similar | None:
    try:
        return await show_similar(record, case_id, principal.actor, in_viewer=True)
    except NothingToShowError:
        return None


@pages.get("/groups")
def show_groups(request: Request, principal: Radiologist, record: TheRecord) -> Response:
    _, grouping = find_served(record)
    with record.database.writing() as session:
        blind_mode = in_blind_mode(session, principal.actor)
        shows = grouping and not blind_mode and show_exemplars(session, grouping, principal.actor)
    return render(
        request,
        "clusters/groups.html",
        grouping=grouping,
        exemplars=shows,
        blind_mode=blind_mode,
        labels=WORDS["labels"],
        name_actor=name_actor,
        max_length=MAX_NAME_LENGTH,
    )


@pages.post("/groups/{group_id}/name", status_code=204)
def rename_group(
    group_id: Annotated[int, Path(ge=0, lt=2**53)],
    naming: Naming,
    principal: Radiologist,
    record: TheRecord,
) -> None:
    with record.database.writing() as session:
        name_group(session, group_id, naming, principal.actor)
