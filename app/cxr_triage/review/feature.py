from functools import partial

from cxr_triage.cases.feature import Feature
from cxr_triage.review.blindness import check_blind_flag
from cxr_triage.review.endpoints import router
from cxr_triage.review.indexing import index_stored_cases
from cxr_triage.review.listing import list_new_case, settle_entry
from cxr_triage.settings import Settings
from cxr_triage.web.pages import static_router


def build_feature(settings: Settings) -> Feature:
    return Feature(
        routers=[static_router, router],
        case_hooks=[partial(list_new_case, blind_share=settings.blind_share)],
        review_hooks=[check_blind_flag, settle_entry],
        runners=[index_stored_cases],
    )
