"""Running counts, kept so that no writer ever waits for another.

A transaction that adds a case or review appends one change. Every so often one of them also folds
the changes into the tallies, unless another is doing so. Readers add the changes not yet folded.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from itertools import zip_longest
from typing import Any
from zoneinfo import ZoneInfo

import structlog
from sqlalchemy import bindparam, delete, insert, select, update
from sqlalchemy.orm import Session

from cxr_triage.dashboard.marks import Mark
from cxr_triage.dashboard.periods import Period, spans_of
from cxr_triage.dashboard.tables import Tally, TallyChange, TallyState
from cxr_triage.database import Database

FOLD_EVERY = 64
# Changes pile up during a recount, and no one case should pay for all of them.
MAX_FOLDED = 8 * FOLD_EVERY

Counts = dict[str, list[int]]

_ADD_CHANGE = insert(TallyChange).returning(TallyChange.id)
_CHANGES = select(TallyChange.id, TallyChange.quarter_hour, TallyChange.marks)
_TALLIES = select(Tally.measure, Tally.span, Tally.counts).where(
    Tally.measure.in_(bindparam("measures")), Tally.span.in_(bindparam("spans"))
)


class DailyCounts:
    """Counts that are not in the tallies yet, by day and measure."""

    def __init__(self, zone: ZoneInfo) -> None:
        self.zone = zone
        self.days: dict[date, dict[str, Counts]] = defaultdict(lambda: defaultdict(dict))

    def add(self, received_at: datetime, marks: Iterable[tuple[str, str, int, int]]) -> None:
        measures = self.days[received_at.astimezone(self.zone).date()]
        for measure, key, position, number in marks:
            counts = measures[measure].setdefault(key, [])
            counts.extend([0] * (position + 1 - len(counts)))
            counts[position] += number

    def store(self, session: Session, state: TallyState) -> None:
        """Add them to the tallies. The caller holds the lock on `state`."""
        parts: dict[tuple[str, str], list[Counts]] = defaultdict(list)
        for day, measures in self.days.items():
            for span in spans_of(day):
                for measure, counts in measures.items():
                    parts[measure, span.name].append(counts)
        if not parts:
            return
        stored = _load(session, {measure for measure, _ in parts}, {span for _, span in parts})
        rows: dict[bool, list[dict[str, Any]]] = {False: [], True: []}
        for (measure, name), additions in parts.items():
            counts = add_up([stored.get((measure, name), {}), *additions])
            rows[(measure, name) in stored].append(
                {"measure": measure, "span": name, "counts": counts}
            )
        for statement, values in ((insert(Tally), rows[False]), (update(Tally), rows[True])):
            if values:
                session.execute(statement, values)
        state.first_day = min(state.first_day or date.max, *self.days)


class Tallies:
    """The counts as of one moment, for a session from `reading_one_moment`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        state = session.get_one(TallyState, 1)
        self.zone = ZoneInfo(state.time_zone or "UTC")
        self._unfolded = DailyCounts(self.zone)
        for _, quarter_hour, marks in session.connection().execute(_CHANGES):
            self._unfolded.add(quarter_hour, marks)
        self.first_day = min(filter(None, (state.first_day, *self._unfolded.days)), default=None)

    def read(self, measures: Sequence[str], periods: Sequence[Period]) -> list[dict[str, Counts]]:
        """Each measure's counts, for each period."""
        covers = [[span.name for span in period.cover()] for period in periods]
        stored = _load(self._session, measures, {name for cover in covers for name in cover})
        results = []
        for (first, last), cover in zip(periods, covers, strict=True):
            recent = [counts for day, counts in self._unfolded.days.items() if first <= day <= last]
            totals = {}
            for measure in measures:
                folded = [stored.get((measure, name), {}) for name in cover]
                totals[measure] = add_up([*folded, *(day.get(measure, {}) for day in recent)])
            results.append(totals)
        return results


@contextmanager
def reading_one_moment(database: Database) -> Iterator[Session]:
    """Otherwise a fold between two queries could show its changes twice, or not at all."""
    with database.reading() as session:
        if not database.is_sqlite:  # Whose transactions are all like this.
            session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
        yield session


def add_up(parts: Iterable[Counts]) -> Counts:
    by_key = defaultdict(list)
    for part in parts:
        for key, counts in part.items():
            by_key[key].append(counts)
    return {key: list(map(sum, zip_longest(*lists, fillvalue=0))) for key, lists in by_key.items()}


def record_change(session: Session, received_at: datetime, marks: Mapping[Mark, int]) -> None:
    minute = received_at.minute - received_at.minute % 15
    change = {
        "quarter_hour": received_at.replace(minute=minute, second=0, microsecond=0),
        "marks": [(*mark, number) for mark, number in marks.items() if number],
    }
    if not change["marks"]:
        return
    if session.connection().execute(_ADD_CHANGE, change).scalar_one() % FOLD_EVERY == 0:
        try:
            with session.begin_nested():
                _fold(session)
        except Exception:  # The changes keep until next time, and the case must not be lost.
            structlog.get_logger().exception("tallies_not_folded")


def _fold(session: Session) -> None:
    state = session.scalar(
        select(TallyState)
        .with_for_update(skip_locked=True)
        .execution_options(populate_existing=True)
    )
    if state is None or state.recounting or state.time_zone is None:
        return
    changes = session.connection().execute(_CHANGES.limit(MAX_FOLDED)).all()
    counts = DailyCounts(ZoneInfo(state.time_zone))
    for _, quarter_hour, marks in changes:
        counts.add(quarter_hour, marks)
    counts.store(session, state)
    folded = TallyChange.id.in_([change.id for change in changes])
    session.connection().execute(delete(TallyChange).where(folded))


def _load(
    session: Session, measures: Iterable[str], spans: Iterable[str]
) -> dict[tuple[str, str], Counts]:
    rows = session.connection().execute(_TALLIES, {"measures": [*measures], "spans": [*spans]})
    return {(measure, span): counts for measure, span, counts in rows}
