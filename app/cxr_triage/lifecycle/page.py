"""The admin's page. It shows counts, and never one case's result."""

from collections.abc import Callable

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import select

from cxr_triage.accounts.access import Admin, note_error, page_router
from cxr_triage.accounts.dependencies import Text, site_zone
from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.cases.record import Record, TheRecord
from cxr_triage.errors import CxrTriageError
from cxr_triage.lifecycle import roles, wording
from cxr_triage.lifecycle.comparing import Comparison
from cxr_triage.lifecycle.jobs import run_trial
from cxr_triage.lifecycle.serving import ServedModel
from cxr_triage.lifecycle.shadow import OUTCOMES, count_shadowed
from cxr_triage.lifecycle.shelf import Shelf, list_stored
from cxr_triage.lifecycle.tables import ModelState, Trial
from cxr_triage.lifecycle.trials import find_latest_trial
from cxr_triage.review.blindness import in_blind_mode
from cxr_triage.web.pages import render

EVENTS_SHOWN = 20

router = page_router("/admin/models")


@router.get("")
def get_models(request: Request, _: Admin, record: TheRecord) -> Response:
    return _show(request, record)


@router.post("/compare")
def compare_candidate(
    request: Request, admin: Admin, record: TheRecord, bundle: Text = ""
) -> Response:
    return _apply(request, record, lambda: _ask(record, bundle, admin.actor, promotes=False))


@router.post("/promote")
def promote_candidate(
    request: Request, admin: Admin, record: TheRecord, bundle: Text = ""
) -> Response:
    """It is compared once more, since verdicts may have changed since the page was drawn."""
    return _apply(request, record, lambda: _ask(record, bundle, admin.actor, promotes=True))


@router.post("/withdraw")
def withdraw_candidate(
    request: Request, admin: Admin, record: TheRecord, bundle: Text = ""
) -> Response:
    return _apply(
        request, record, lambda: roles.withdraw_candidate(record.database, admin.actor, bundle)
    )


@router.post("/rollback")
def roll_back(request: Request, admin: Admin, record: TheRecord, bundle: Text = "") -> Response:
    shelf = Shelf(record.settings, record.database, record.images)
    return _apply(request, record, lambda: roles.roll_back(shelf, admin.actor, bundle))


def _ask(record: Record, candidate_id: str, actor: str, *, promotes: bool) -> None:
    with record.database.writing() as session:
        state = session.get_one(ModelState, 1, with_for_update=True)
        roles.require_candidate(state, candidate_id)
        latest = find_latest_trial(session, state)
        if latest and not (latest.report or latest.error) and latest.promotes >= promotes:
            return
        trial = Trial(
            asked_by=actor,
            serving_id=state.serving_id,
            candidate_id=candidate_id,
            promotes=promotes,
        )
        session.add(trial)
        session.flush()
        run_trial.enqueue(session, trial.id)


def _apply(request: Request, record: Record, change: Callable[[], object]) -> Response:
    try:
        change()
    except CxrTriageError as error:
        note_error(request, error)
        return _show(request, record, error)
    if isinstance(model := record.intake.triage, ServedModel):
        model.check_soon()
    return RedirectResponse(router.prefix, 303)


def _show(request: Request, record: Record, error: CxrTriageError | None = None) -> Response:
    events = select(AuditEvent).where(AuditEvent.action.in_(roles.ACTIONS))
    latest = events.order_by(AuditEvent.at.desc(), AuditEvent.id.desc()).limit(EVENTS_SHOWN)
    with record.database.reading() as session:
        state = session.get_one(ModelState, 1)
        trial = find_latest_trial(session, state)
        shadowed, waiting = count_shadowed(session, state)
        return render(
            request,
            "lifecycle/models.html",
            error.status if error else 200,
            error=error,
            state=state,
            bundles=[(one, roles.describe_role(state, one.id)) for one in list_stored(session)],
            trial=trial,
            comparison=trial and trial.report and Comparison.model_validate(trial.report),
            is_blind=in_blind_mode(session, request.state.principal.actor),
            shadowed=shadowed,
            waiting=waiting,
            outcomes=OUTCOMES,
            events=session.scalars(latest).all(),
            actions=roles.ACTIONS,
            wording=wording,
            zone=site_zone(record.settings),
        )
