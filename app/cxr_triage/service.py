"""Assembles the service from its packages."""

import gc
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.concurrency import contextmanager_in_threadpool
from fastapi_offline import FastAPIOffline

from cxr_triage import NOTICE
from cxr_triage.accounts import routers as accounts
from cxr_triage.accounts.headers import SecurityHeaders
from cxr_triage.allocator import settle_heap
from cxr_triage.batches import feature as batches
from cxr_triage.cases import endpoints as cases
from cxr_triage.cases.feature import Feature
from cxr_triage.cases.images import ImageStore
from cxr_triage.cases.intake import Assessor
from cxr_triage.cases.record import Record
from cxr_triage.clusters import feature as clusters
from cxr_triage.dashboard import feature as dashboard
from cxr_triage.database import Database
from cxr_triage.lifecycle import feature as lifecycle
from cxr_triage.lifecycle.roles import follow_setting
from cxr_triage.lifecycle.serving import ServedModel
from cxr_triage.lifecycle.shelf import Shelf
from cxr_triage.operations import feature as operations
from cxr_triage.pacs.inbound import feature as inbound
from cxr_triage.pacs.outbound import feature as outbound
from cxr_triage.review import feature as review
from cxr_triage.review.withholding import find_withheld
from cxr_triage.settings import Settings
from cxr_triage.web import health
from cxr_triage.web.bodies import BodyLimits
from cxr_triage.web.problems import add_problem_handlers
from cxr_triage.web.requests import RequestLog
from cxr_triage.work import prepare_store, run_worker

FEATURES = (review, clusters, dashboard, batches, inbound, outbound, lifecycle, operations)


def build_features(settings: Settings) -> list[Feature]:
    return [module.build_feature(settings) for module in FEATURES]


def open_record(
    settings: Settings,
    triage: Assessor | None = None,
    features: Sequence[Feature] | None = None,
    *,
    is_server: bool = False,
) -> Record:
    """The record with every feature's hooks, for any process that adds cases or reviews."""

    def open_model(database: Database, images: ImageStore) -> Assessor:
        if triage:
            return triage
        shelf = Shelf(settings, database, images)
        if is_server:  # A worker's or a command's stale setting must not switch the whole site.
            follow_setting(shelf)
        return ServedModel(shelf)

    features = features or build_features(settings)
    record = Record(
        settings,
        open_model,
        [hook for feature in features for hook in feature.case_hooks],
        [hook for feature in features for hook in feature.review_hooks],
    )
    prepare_store(record.database)
    return record


def create_app(settings: Settings, triage: Assessor | None = None) -> FastAPI:
    """Loads the bundle and migrates now, so that a failure of either stops the start plainly."""
    features = build_features(settings)
    record = open_record(settings, triage, features, is_server=True)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(record.close)
            if settings.serve_runs_jobs:  # DBOS refuses its blocking calls on an event loop.
                await stack.enter_async_context(contextmanager_in_threadpool(run_worker(record)))
            for runner in (runner for feature in features for runner in feature.runners):
                stack.enter_context(runner(record))
            settle_heap()
            stack.callback(gc.unfreeze)
            yield

    app = FastAPIOffline(
        title="cxr-triage",
        version=version("cxr-triage"),
        description=NOTICE,
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        # FastAPI would hand paths, queries and exception texts to any OpenTelemetry provider.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.settings = settings
    app.state.record = record
    app.state.database = record.database
    app.state.find_withheld = find_withheld
    add_problem_handlers(app)
    app.add_middleware(BodyLimits, stall_seconds=settings.upload_stall_seconds)
    app.add_middleware(RequestLog)
    app.add_middleware(SecurityHeaders)
    routers = [router for feature in features for router in feature.routers]
    for router in (cases.router, health.router, *accounts.ROUTERS, *routers):
        app.include_router(router)
    return app
