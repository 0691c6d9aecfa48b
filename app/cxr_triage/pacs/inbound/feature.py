from functools import partial

from cxr_triage.cases.feature import Feature
from cxr_triage.pacs.inbound import endpoints, stow
from cxr_triage.pacs.inbound.listener import run_listener
from cxr_triage.pacs.peers import load_peers
from cxr_triage.settings import Settings


def build_feature(settings: Settings) -> Feature:
    peers = load_peers(settings)
    return Feature(
        routers=[stow.router, endpoints.router, endpoints.build_fetch_router(peers)],
        runners=[partial(run_listener, peers)] if peers.callers else [],
    )
