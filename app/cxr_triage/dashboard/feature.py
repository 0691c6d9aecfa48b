from collections.abc import Iterator
from contextlib import contextmanager

from cxr_triage.cases.feature import Feature
from cxr_triage.cases.record import Record
from cxr_triage.dashboard import endpoints
from cxr_triage.dashboard.hooks import Tallier
from cxr_triage.dashboard.recount import prepare_tallies
from cxr_triage.settings import Settings


def build_feature(settings: Settings) -> Feature:
    tallier = Tallier()
    return Feature(
        routers=[endpoints.api, endpoints.pages],
        case_hooks=[tallier.add_case],
        review_hooks=[tallier.add_review],
        runners=[_prepare],
    )


@contextmanager
def _prepare(record: Record) -> Iterator[None]:
    prepare_tallies(record.database, record.bundle, record.settings.time_zone)
    yield
