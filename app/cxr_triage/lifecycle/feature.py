from cxr_triage.cases.feature import Feature
from cxr_triage.lifecycle import page
from cxr_triage.settings import Settings


def build_feature(settings: Settings) -> Feature:
    return Feature(routers=[page.router])
