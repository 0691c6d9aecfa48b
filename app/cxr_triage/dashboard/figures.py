"""Everything that the page, the API and the export say about one period."""

from typing import get_args

from pydantic import BaseModel, Field

from cxr_triage import NOTICE
from cxr_triage.cases.record import Record
from cxr_triage.cases.schemas import Priority
from cxr_triage.cases.worklist import ListPriority
from cxr_triage.dashboard import marks
from cxr_triage.dashboard.agreement import Agreement, measure_agreement
from cxr_triage.dashboard.drift import RECENT_DAYS, Drift, compare_devices
from cxr_triage.dashboard.periods import PeriodQuery, Step
from cxr_triage.dashboard.shares import Share
from cxr_triage.dashboard.tallies import Counts, Tallies, reading_one_moment
from cxr_triage.dashboard.volume import Volume, measure_volume
from cxr_triage.dashboard.waits import Waits, find_longest_open_wait, measure_waits
from cxr_triage.database import now

MEASURES = (
    marks.VOLUME,
    marks.REASONS,
    marks.REFERRALS,
    marks.WAITS,
    marks.AGREEMENT,
    marks.SAMPLE,
)


class Figures(BaseModel):
    """Of the cases received in the period, whenever they were reviewed."""

    time_zone: str
    volume: Volume
    step: Step
    series: list[Volume] = Field(description="One for each `step` of the period.")
    doors: dict[str, int]
    reasons: dict[str, Share] = Field(description="Of referred cases, which may have several.")
    waits: dict[Priority, Waits]
    longest_open_wait_minutes: dict[ListPriority, int | None] = Field(
        description="On the worklist now, whatever the period and the cause."
    )
    agreement: dict[marks.Group, Agreement]
    drawn: int = Field(description="For the blind sample, read or not.")
    drift: Drift | None
    notice: str = NOTICE


def gather_figures(record: Record, query: PeriodQuery) -> Figures:
    bundle = record.bundle
    with reading_one_moment(record.database) as session:
        tallies = Tallies(session)
        period = query.resolve(now().astimezone(tallies.zone).date(), tallies.first_day)
        (totals,) = tallies.read(MEASURES, [period])
        steps = list(period.split())
        series = tallies.read([marks.VOLUME], steps)
        open_waits = {
            name: find_longest_open_wait(session, name, now()) for name in get_args(ListPriority)
        }
        drift = None
        if bundle:
            measure = marks.distances_measure(bundle.id)
            whole, recent = tallies.read([measure], [period, period.final_days(RECENT_DAYS)])
            drift = Drift(
                model_id=bundle.id,
                deciles=list(bundle.calibration.distance_deciles),
                devices=compare_devices(whole[measure], recent[measure]),
            )

    volume = measure_volume(period, totals[marks.VOLUME])
    referrals = _rank(totals[marks.REFERRALS])
    return Figures(
        time_zone=tallies.zone.key,
        volume=volume,
        step=period.step,
        series=[
            measure_volume(step, counts[marks.VOLUME])
            for step, counts in zip(steps, series, strict=True)
        ],
        doors=_rank(totals[marks.VOLUME]),
        reasons={
            code: Share.of(count, volume.referred.count)
            for code, count in _rank(totals[marks.REASONS]).items()
        },
        waits={
            name: measure_waits(referrals.get(name, 0), totals[marks.WAITS].get(name, []))
            for name in get_args(Priority)
        },
        longest_open_wait_minutes=open_waits,
        agreement={name: measure_agreement(totals[marks.AGREEMENT], name) for name in marks.GROUPS},
        drawn=sum(totals[marks.SAMPLE].get(marks.DRAWN, [])),
        drift=drift,
    )


def _rank(counts: Counts) -> dict[str, int]:
    """Each key's total, greatest first."""
    totals = {key: sum(counts[key]) for key in sorted(counts)}
    return dict(sorted(totals.items(), key=lambda item: -item[1]))
