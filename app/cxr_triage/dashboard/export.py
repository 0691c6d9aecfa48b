"""The figures as one long table, which a spreadsheet can filter and pivot."""

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from cxr_triage.dashboard.agreement import Agreement
from cxr_triage.dashboard.drift import Drift
from cxr_triage.dashboard.figures import Figures
from cxr_triage.dashboard.shares import Share
from cxr_triage.dashboard.volume import Volume
from cxr_triage.dashboard.waits import Waits

_DECIMALS = 4


class Row(NamedTuple):
    section: str
    group: str
    figure: str
    cases: int | None = None
    out_of: int | None = None
    value: float | str | None = None
    low: float | None = None
    high: float | None = None


HEADER = ("first_day", "last_day", *Row._fields)


def tabulate(figures: Figures) -> Iterator[tuple[date | float | str | None, ...]]:
    parts = [(figures.volume, _summarise(figures))]
    parts += [(step, _volume_rows(f"volume_by_{figures.step}", step)) for step in figures.series]
    for days, rows in parts:
        for row in rows:
            cells = (round(cell, _DECIMALS) if isinstance(cell, float) else cell for cell in row)
            yield (days.first, days.last, *cells)


def _summarise(figures: Figures) -> Iterator[Row]:
    yield Row("about", "", "time_zone", value=figures.time_zone)
    yield Row("about", "", "notice", value=figures.notice)
    yield from _volume_rows("volume", figures.volume)
    for door, cases in figures.doors.items():
        yield Row("doors", door, "cases", cases)
    for code, share in figures.reasons.items():
        yield _share_row("reasons", code, "referred", share)
    for priority, waits in figures.waits.items():
        yield from _wait_rows(priority, waits)
    for listed_as, minutes in figures.longest_open_wait_minutes.items():
        yield Row("waits", listed_as, "longest_open_wait_minutes", value=minutes)
    yield Row("agreement", "blind_sample", "drawn", figures.drawn)
    for group, agreement in figures.agreement.items():
        yield from _agreement_rows(group, agreement)
    if figures.drift:
        yield from _drift_rows(figures.drift)


def _share_row(section: str, group: str, figure: str, share: Share) -> Row:
    return Row(section, group, figure, share.count, share.total, share.value, share.low, share.high)


def _volume_rows(section: str, volume: Volume) -> Iterator[Row]:
    yield Row(section, "", "cases", volume.cases)
    for label, cases in volume.predicted.items():
        yield Row(section, "", f"predicted_{label}", cases, volume.cases)
    yield _share_row(section, "", "referred", volume.referred)


def _wait_rows(priority: str, waits: Waits) -> Iterator[Row]:
    yield Row("waits", priority, "unread", waits.unread, waits.referred)
    for name, band in (("median", waits.median), ("percentile_90", waits.percentile_90)):
        if band:
            low, high = band.over_minutes, band.up_to_minutes
            yield Row("waits", priority, f"{name}_minutes", low=low, high=high)
    for band in waits.bands:
        low, high = band.over_minutes, band.up_to_minutes
        name = f"read_in_{low}_to_{high}_minutes" if high else f"read_after_{low}_minutes"
        yield Row("waits", priority, name, band.cases, waits.referred)


def _agreement_rows(group: str, agreement: Agreement) -> Iterator[Row]:
    yield Row("agreement", group, "cases", agreement.cases)
    yield _share_row("agreement", group, "disagreed", agreement.disagreed)
    for label, one in agreement.classes.items():
        yield _share_row("agreement", group, f"{label}_confirmed", one.confirmed)
        yield _share_row("agreement", group, f"{label}_found", one.found)
        for verdict, cases in one.verdicts.items():
            yield Row("agreement", group, f"model_{label}_reader_{verdict}", cases)


def _drift_rows(drift: Drift) -> Iterator[Row]:
    yield Row("about", "", "bundle", value=f"id {drift.model_id}")  # Hex alone may read as 1e5.
    for number, distance in enumerate(drift.deciles, 1):
        yield Row("about", "", f"bundle_decile_{number}", value=distance)
    for one in drift.devices:
        if one.alert:
            yield Row("drift", one.device, "alert", value=one.alert)
        for section, seen in (("drift", one.period), ("drift_recent", one.recent)):
            yield Row(section, one.device, "status", value=seen.status)
            yield Row(section, one.device, "shift", seen.cases, value=seen.shift)
            yield Row(section, one.device, "faulty", seen.faulty, seen.cases + seen.faulty)
            for number, cases in enumerate(seen.tenths, 1):
                yield Row(section, one.device, f"tenth_{number}", cases, seen.cases)
