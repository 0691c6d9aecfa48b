from cxr_triage.cases.feature import Feature
from cxr_triage.operations import endpoints, retention  # noqa: F401 (declares its job)
from cxr_triage.settings import Settings


def build_feature(settings: Settings) -> Feature:
    return Feature(routers=[endpoints.metrics, endpoints.erasures])
