from functools import partial

from cxr_triage.cases.feature import Feature
from cxr_triage.pacs.outbound import endpoints
from cxr_triage.pacs.outbound.outlets import register_outlets
from cxr_triage.pacs.outbound.planning import plan_deliveries
from cxr_triage.pacs.peers import load_peers
from cxr_triage.settings import Settings


def build_feature(settings: Settings) -> Feature:
    destinations = load_peers(settings).destinations
    hooks = [partial(plan_deliveries, destinations)] if destinations else []
    return Feature(
        [endpoints.router, endpoints.pages],
        case_hooks=hooks,
        review_hooks=hooks,
        runners=[partial(register_outlets, destinations)],
    )
