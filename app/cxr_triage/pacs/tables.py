"""The tables behind the hospital interfaces, gathered where migrations look for them."""

from cxr_triage.cases.skipping import Skipped
from cxr_triage.pacs.outbound.tables import Delivery

__all__ = ["Delivery", "Skipped"]
