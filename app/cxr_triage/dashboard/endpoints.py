"""The dashboard as a page, as JSON and as CSV. None holds patient data, so none is audited."""

from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import ValidationError

from cxr_triage.accounts.access import AnyRole, Radiologist, guarded_router, page_router
from cxr_triage.cases.record import TheRecord
from cxr_triage.dashboard import display
from cxr_triage.dashboard.drift import RECENT_DAYS
from cxr_triage.dashboard.export import HEADER, tabulate
from cxr_triage.dashboard.figures import Figures, gather_figures
from cxr_triage.dashboard.periods import PRESET_NAMES, InvalidPeriodError, PeriodQuery
from cxr_triage.web.pages import render
from cxr_triage.web.spreadsheet import csv_response

api = guarded_router("/api/v1", tags=["dashboard"])
pages = page_router()


@api.get("/dashboard")
def get_dashboard(query: Annotated[PeriodQuery, Query()], _: AnyRole, record: TheRecord) -> Figures:
    """Volume, referrals, waits, agreement with readers and drift, for a period."""
    return gather_figures(record, query)


@api.get("/dashboard.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def export_dashboard(
    query: Annotated[PeriodQuery, Query()], _: AnyRole, record: TheRecord
) -> Response:
    """The same figures, one to a row."""
    figures = gather_figures(record, query)
    name = f"dashboard-{figures.volume.first}-to-{figures.volume.last}.csv"
    return csv_response(name, HEADER, tabulate(figures))


@pages.get("/dashboard")
def show_dashboard(request: Request, _: Radiologist, record: TheRecord) -> Response:
    # A mistyped period is mended on the page, beside the picker.
    figures = problem = None
    try:
        query = PeriodQuery.model_validate(dict(request.query_params))
        figures = gather_figures(record, query)
    except ValidationError:
        problem = "This address names no period that the dashboard knows."
    except InvalidPeriodError as error:
        problem = error.message
    return render(
        request,
        "dashboard/dashboard.html",
        status=200 if figures else 422,
        figures=figures,
        problem=problem,
        chosen=figures and query.preset,
        presets=PRESET_NAMES,
        recent_days=RECENT_DAYS,
        show=display,
    )
