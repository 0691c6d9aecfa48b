"""The days that a reader asks about, and the spans of the calendar that tallies are kept for."""

from calendar import monthrange
from collections.abc import Iterator
from datetime import date, timedelta
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from cxr_triage.errors import CxrTriageError

DAY = timedelta(days=1)
MAX_DAILY_STEPS = 92
MAX_MONTHLY_STEPS = 60

Preset = Literal["today", "7d", "30d", "90d", "12m", "all"]
PRESET_NAMES: dict[Preset, str] = {
    "today": "Today",
    "7d": "7 days",
    "30d": "30 days",
    "90d": "90 days",
    "12m": "12 months",
    "all": "All time",
}
Step = Literal["day", "month", "year"]

# A form sends an empty field as an empty value.
OptionalDay = Annotated[
    Annotated[date, Field(ge=date(1900, 1, 1), lt=date(3000, 1, 1))] | None,
    BeforeValidator(lambda value: value or None),
]


class InvalidPeriodError(CxrTriageError):
    pass


class Span(NamedTuple):
    length: Literal[Step, "week"]
    first: date
    last: date

    @property
    def name(self) -> str:
        return f"{self.length} {self.first}"


@lru_cache(maxsize=512)
def spans_of(day: date) -> tuple[Span, ...]:
    """The spans that hold a day, longest first. Weeks start on the 1st, 8th, 15th and 22nd."""
    month_end = day.replace(day=monthrange(day.year, day.month)[1])
    week = day.replace(day=min(22, day.day - (day.day - 1) % 7))
    return (
        Span("year", date(day.year, 1, 1), date(day.year, 12, 31)),
        Span("month", day.replace(day=1), month_end),
        Span("week", week, month_end if week.day == 22 else week + 6 * DAY),
        Span("day", day, day),
    )


class Period(NamedTuple):
    """Whole days at the site, both ends included."""

    first: date
    last: date

    def cover(self) -> Iterator[Span]:
        """The fewest spans that hold these days and no others."""
        day = self.first
        while day <= self.last:
            span = next(s for s in spans_of(day) if s.first == day and s.last <= self.last)
            yield span
            day = span.last + DAY

    def final_days(self, count: int) -> Period:
        return Period(max(self.first, self.last - (count - 1) * DAY), self.last)

    @property
    def step(self) -> Step:
        days = (self.last - self.first).days + 1
        if days <= MAX_DAILY_STEPS:
            return "day"
        return "month" if days <= 31 * MAX_MONTHLY_STEPS else "year"

    def split(self) -> Iterator[Period]:
        """One period for each step. The first and last may be cut short."""
        day, step = self.first, self.step
        while day <= self.last:
            last = next(span.last for span in spans_of(day) if span.length == step)
            yield Period(day, min(last, self.last))
            day = last + DAY


class PeriodQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    period: Preset = Field(default="30d", description="Ends today. A date given overrides it.")
    first: OptionalDay = Field(default=None, description="By default, the first case's day.")
    last: OptionalDay = Field(default=None, description="Included. By default, today.")

    @property
    def preset(self) -> Preset | None:
        return None if self.first or self.last else self.period

    def resolve(self, today: date, first_case_day: date | None) -> Period:
        last = min(self.last or today, today)
        match self.preset:
            case "today":
                first = today
            case "7d" | "30d" | "90d":
                first = today - (int(self.period.removesuffix("d")) - 1) * DAY
            case "12m":  # This month and the eleven before it.
                first = date(today.year - 1 + today.month // 12, today.month % 12 + 1, 1)
            case _:
                first = self.first or min(first_case_day or last, last)
        if first > last:
            end = "today" if last == today else "its last"
            message = f"The period's first day, {first}, is after {end}, {last}."
            raise InvalidPeriodError("invalid_period", message)
        return Period(first, last)
