"""Assembles the service from its packages."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from fastapi_offline import FastAPIOffline

from cxr_triage import NOTICE
from cxr_triage.cases import endpoints as cases
from cxr_triage.cases.intake import Assessor, CaseHook
from cxr_triage.cases.record import Record
from cxr_triage.cases.reviews import ReviewHook
from cxr_triage.settings import Settings
from cxr_triage.triage import Triage, load_bundle
from cxr_triage.web import health
from cxr_triage.web.bodies import BodyLimits
from cxr_triage.web.problems import add_problem_handlers
from cxr_triage.web.requests import RequestLog

ROUTERS: list[APIRouter] = [
    cases.router,
    health.router,
]

# Entered in this order before the first request, and left in reverse after the last.
LIFESPANS: list[Callable[[FastAPI], AbstractAsyncContextManager[object]]] = []


def open_record(settings: Settings, triage: Assessor | None = None) -> Record:
    """The record with every package's hooks, for any process that adds cases or reviews.

    Hooks run in the transaction that adds the row; if one raises, nothing is recorded.
    """
    case_hooks: list[CaseHook] = []
    review_hooks: list[ReviewHook] = []
    triage = triage or Triage(load_bundle(settings.bundle))
    return Record(settings, triage, case_hooks, review_hooks)


def create_app(settings: Settings, triage: Assessor | None = None) -> FastAPI:
    """Loads the bundle and migrates now, so that a failure of either stops the start plainly."""
    record = open_record(settings, triage)
    app = FastAPIOffline(
        title="cxr-triage",
        version=version("cxr-triage"),
        description=NOTICE,
        lifespan=_run_lifespans,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        # FastAPI would hand paths, queries and exception texts to any OpenTelemetry provider.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.settings = settings
    app.state.record = record
    app.state.database = record.database
    add_problem_handlers(app)
    app.add_middleware(BodyLimits, stall_seconds=settings.upload_stall_seconds)
    app.add_middleware(RequestLog)
    for router in ROUTERS:
        app.include_router(router)
    return app


@asynccontextmanager
async def _run_lifespans(app: FastAPI) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        stack.callback(app.state.record.close)
        for lifespan in LIFESPANS:
            await stack.enter_async_context(lifespan(app))
        yield
