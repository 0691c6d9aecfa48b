from cxr_triage.cases.feature import Feature
from cxr_triage.clusters import jobs  # noqa: F401 (declares its job)
from cxr_triage.clusters.endpoints import api, pages
from cxr_triage.settings import Settings


def build_feature(settings: Settings) -> Feature:
    return Feature(routers=[api, pages])
