from cxr_triage.cases.feature import Feature
from cxr_triage.settings import Settings
from cxr_triage.web.pages import static_router


def build_feature(settings: Settings) -> Feature:
    return Feature(routers=[static_router])
