"""A day as a reader types it."""

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import product

from cxr_triage.errors import CxrTriageError

_DAYS_AGO = {"today": 0, "yesterday": 1}
_MONTHS = ("%m", "%b", "%B")
_YEARS = ("%Y", "%y")
_DAY_FIRST = [f"%d {month} {year}" for month, year in product(_MONTHS, _YEARS)]
_MONTH_FIRST = [f"{month} %d {year}" for month, year in product(_MONTHS, _YEARS)]
_YEAR_FIRST = [f"%Y {month} %d" for month in _MONTHS]


def read_day(text: str, today: date) -> date:
    """Where day and month could be either way round, it asks; but dots put the day first."""
    text = unicodedata.normalize("NFKC", text).strip().casefold()
    if text in _DAYS_AGO:
        return today - timedelta(_DAYS_AGO[text])
    parts = re.findall(
        r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b|\bof\b|(?<=sep)t\b", "", text)
    )
    forms = [*_YEAR_FIRST, *_DAY_FIRST, *([] if re.match(r"\d+\.", text) else _MONTH_FIRST)]
    if re.fullmatch(r"\d{8}", text):
        forms = ["%Y%m%d", "%d%m%Y", "%m%d%Y"]
    elif len(parts) == 2:
        parts.append(str(today.year))
    days = set()
    for form in forms:
        with suppress(ValueError):
            days.add(datetime.strptime(" ".join(parts), form).date())
    likely = sorted(day for day in days if 1900 <= day.year <= 2100)
    if len(likely) > 1:
        choices = " or ".join(f"{day.day} {day:%b %Y}" for day in likely)
        raise CxrTriageError("ambiguous_date", f"That date could be {choices}. Type one of these.")
    if not likely:
        message = "That is not a day. Type it as 2024-03-15, 15/03/2024, 15 Mar 2024 or today."
        raise CxrTriageError("invalid_date", message)
    return likely[0]
