from cxr_triage.batches import endpoints
from cxr_triage.cases.feature import Feature
from cxr_triage.settings import Settings


def build_feature(settings: Settings) -> Feature:
    return Feature(routers=[endpoints.router, endpoints.pages])
