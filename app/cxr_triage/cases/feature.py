"""How a package that stands on the record joins the service."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from fastapi import APIRouter

from cxr_triage.cases.intake import CaseHook
from cxr_triage.cases.record import Record
from cxr_triage.cases.reviews import ReviewHook

Runner = Callable[[Record], AbstractContextManager[object]]


@dataclass(frozen=True)
class Feature:
    routers: Sequence[APIRouter] = ()
    # Hooks run in the transaction that adds the row; if one raises, nothing is recorded.
    case_hooks: Sequence[CaseHook] = ()
    review_hooks: Sequence[ReviewHook] = ()
    # Entered before the server's first request, and left after its last.
    runners: Sequence[Runner] = ()
