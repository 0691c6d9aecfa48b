"""How many cases came, and what the model did with them."""

from datetime import date
from itertools import zip_longest

from pydantic import BaseModel

from cxr_triage.dashboard.marks import OUTCOMES
from cxr_triage.dashboard.periods import Period
from cxr_triage.dashboard.shares import Share
from cxr_triage.dashboard.tallies import Counts
from cxr_triage.triage import CLASSES, Label


class Volume(BaseModel):
    first: date
    last: date
    cases: int
    predicted: dict[Label, int]
    referred: Share


def measure_volume(period: Period, by_door: Counts) -> Volume:
    columns = zip_longest([0] * len(OUTCOMES), *by_door.values(), fillvalue=0)
    outcomes = dict(zip(OUTCOMES, map(sum, columns), strict=True))
    cases = sum(outcomes.values())
    return Volume(
        first=period.first,
        last=period.last,
        cases=cases,
        predicted={label: outcomes[label] for label in CLASSES},
        referred=Share.of(outcomes["refer"], cases),
    )
