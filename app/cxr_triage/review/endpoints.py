"""The worklist and viewer pages, and the requests that their scripts make."""

from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from cxr_triage.accounts.access import Radiologist, page_router
from cxr_triage.accounts.audit import audit
from cxr_triage.cases.queries import get_case
from cxr_triage.cases.record import TheRecord
from cxr_triage.cases.tables import Case
from cxr_triage.database import now
from cxr_triage.review import pictures
from cxr_triage.review.blindness import in_blind_mode, set_blind_mode
from cxr_triage.review.desk import Desk, at_desk
from cxr_triage.review.schemas import BlindMode, Holding, Opening, Place, Search, Verdict
from cxr_triage.review.search import count_open, find_cases, list_choices
from cxr_triage.review.showing import Reader, Shown, audit_rows, load_listed, show_rows
from cxr_triage.review.tables import Thumbnail
from cxr_triage.review.wording import WORDS
from cxr_triage.web.pages import render

router = page_router()


@router.get("/")
async def go_to_worklist() -> Response:
    return RedirectResponse("/worklist", 303)


@router.get("/worklist")
def show_worklist(request: Request, principal: Radiologist, record: TheRecord) -> Response:
    with record.database.reading() as session:
        blind_mode = in_blind_mode(session, principal.actor)
        choices = {
            "senders": list_choices(session, "sender"),
            "reasons": [] if blind_mode else list_choices(session, "reason"),
        }
    return render(
        request, "review/worklist.html", words=WORDS, blind_mode=blind_mode, choices=choices
    )


@router.get("/cases/{case_id}")
async def show_viewer(request: Request, principal: Radiologist, record: TheRecord) -> Response:
    """The page is the same for every case, and for `/cases/next`."""
    seconds = record.settings.claim_seconds
    return render(request, "review/viewer.html", words=WORDS, claim_seconds=seconds)


@router.post("/reading/search")
def search_cases(search: Search, principal: Radiologist, record: TheRecord) -> dict[str, Any]:
    with record.database.reading() as session:
        reader = Reader.of(session, principal.actor)
        ids, cursor = find_cases(session, search, reader.blind_mode)
        rows = show_rows(session, reader, load_listed(session, ids))
        waiting, urgent = count_open(session)
    news = [row for row in rows if row["digest"] not in search.known]
    if news:
        with record.database.writing() as session:
            audit_rows(session, reader, "listed", news)
    return {
        "order": [row["digest"] for row in rows],
        "rows": news,
        "cursor": cursor,
        "waiting": waiting,
        "high_priority": None if reader.blind_mode else urgent,
        "blind_mode": reader.blind_mode,
        "now": now(),
    }


@router.post("/reading/blind-mode", status_code=204)
def switch_blind_mode(mode: BlindMode, principal: Radiologist, record: TheRecord) -> None:
    with record.database.writing() as session:
        set_blind_mode(session, principal.actor, mode.on)


@router.post("/reading/next")
def open_next_case(place: Place, principal: Radiologist, record: TheRecord) -> Shown | None:
    with record.database.writing() as session:
        return Desk(record, session, principal).open_next(place.skip)


@router.post("/reading/cases/{case_id}/open")
def open_case(case_id: str, opening: Opening, principal: Radiologist, record: TheRecord) -> Shown:
    with at_desk(record, principal, case_id) as (desk, case):
        return desk.open(case, opening.skip, take_over=opening.take_over)


@router.post("/reading/cases/{case_id}/hold")
def hold_case(case_id: str, holding: Holding, principal: Radiologist, record: TheRecord) -> Shown:
    with at_desk(record, principal, case_id) as (desk, case):
        desk.keep_draft(case, holding.draft)
        return desk.hold(case, holding.skip)


@router.post("/reading/cases/{case_id}/release", status_code=204)
def release_case(case_id: str, principal: Radiologist, record: TheRecord) -> None:
    with at_desk(record, principal, case_id) as (desk, case):
        desk.keep_draft(case, None)
        desk.claims.release(case.id)


@router.post("/reading/cases/{case_id}/verdict")
def give_verdict(
    case_id: str, verdict: Verdict, principal: Radiologist, record: TheRecord
) -> Shown:
    with at_desk(record, principal, case_id) as (desk, case):
        return desk.give_verdict(case, verdict)


@router.get("/reading/cases/{case_id}/pixels")
async def get_pixels(case_id: str, principal: Radiologist, record: TheRecord) -> Response:
    """Rows of little-endian 16-bit values. On a hospital's network, compressing costs more time."""
    case = await run_in_threadpool(record.view, case_id, principal, "image.viewed")
    pixels, centre, width = await record.run(pictures.load_full_depth, record, case)
    headers = {"X-Columns": str(pixels.shape[1]), "X-Window": f"{centre} {width}"}
    body = pixels.astype("<u2", copy=False).data.cast("B")
    return Response(body, headers=headers, media_type="application/octet-stream")


@router.get("/reading/cases/{case_id}/thumbnail")
async def get_thumbnail(case_id: str, principal: Radiologist, record: TheRecord) -> Response:
    def look_up() -> tuple[Case, Thumbnail | None]:
        with record.database.writing() as session:
            case = get_case(session, case_id)
            audit(session, principal.actor, "thumbnail.viewed", case.id)
            return case, session.get(Thumbnail, case.id)

    case, kept = await run_in_threadpool(look_up)
    jpeg = kept.jpeg if kept else await record.run(pictures.make_thumbnail, record, case)
    return Response(jpeg, media_type="image/jpeg")
