"""The tables behind the hospital interfaces, gathered where migrations look for them."""

from cxr_triage.cases.skipping import Skipped

__all__ = ["Skipped"]
