"""Whether a device's radiographs lie as near the centroids as the bundle's own did.

A tenth of the bundle's calibration chests lie between each two of its deciles. A device's shift is
the widest gap, over the nine deciles, between its share of chests beyond one and the bundle's:
Kolmogorov and Smirnov's statistic, with a sign. An alert needs a shift that exceeds the tolerance
by more than chance could add, so neither a few cases nor a slight shift in many can raise one.
"""

from itertools import accumulate
from math import log, sqrt
from typing import Literal, get_args

from pydantic import BaseModel, Field

from cxr_triage.dashboard.marks import FAULTY
from cxr_triage.dashboard.shares import wilson_interval
from cxr_triage.dashboard.tallies import Counts

# Wide enough for another mix of patients, and for the error in the bundle's own deciles.
SHIFT_TOLERANCE = 0.15
FAULT_TOLERANCE = 0.1
MIN_CASES = 30
# The chance that any device within the tolerances raises an alert, on one look.
FALSE_ALERT_RATE = 0.01
RECENT_DAYS = 7

# Gravest first.
Status = Literal["faulty", "drifted", "unsure", "nearer", "steady", "too_few"]
STATUSES: tuple[Status, ...] = get_args(Status)
ALERTS = ("faulty", "drifted")


class Comparison(BaseModel):
    status: Status
    cases: int = Field(description="Chests with distances.")
    faulty: int = Field(description="Images turned away for their exposure or export.")
    tenths: list[int] = Field(description="Chests in each tenth of the bundle's, nearest first.")
    shift: float | None = Field(description="From -0.9 to 0.9; above 0 is farther.")
    decile: int | None = Field(description="Where the shift is widest, from 1 to 9.")


class DeviceDrift(BaseModel):
    device: str
    status: Status = Field(description="The period's, unless `recent` raises a graver alert.")
    alert: str | None
    period: Comparison
    recent: Comparison = Field(description=f"The period's last {RECENT_DAYS} days.")


class Drift(BaseModel):
    model_id: str = Field(description="Only cases judged by this bundle are compared.")
    deciles: list[float] = Field(description="Of its distances to the nearest centroid.")
    devices: list[DeviceDrift] = Field(description="Gravest first, then busiest.")


def compare_devices(period: Counts, recent: Counts) -> list[DeviceDrift]:
    """A long period would hide a change of the last few days, so those are judged apart too."""
    # Two windows and two questions for each device share the one chance of a false alert.
    alpha = FALSE_ALERT_RATE / (4 * max(1, len(period)))
    devices = []
    for device, counts in period.items():
        whole, latest = compare(counts, alpha), compare(recent.get(device, []), alpha)
        is_new = latest.status in ALERTS and _rank(latest.status) < _rank(whole.status)
        gravest = latest if is_new else whole
        when = f"in the period's last {RECENT_DAYS} days" if is_new else "in this period"
        devices.append(
            DeviceDrift(
                device=device,
                status=gravest.status,
                alert=_explain(gravest, when),
                period=whole,
                recent=latest,
            )
        )
    return sorted(devices, key=lambda one: (_rank(one.status), -one.period.cases, one.device))


def compare(counts: list[int], alpha: float) -> Comparison:
    *tenths, faulty = counts + [0] * (FAULTY + 1 - len(counts))
    cases = sum(tenths)
    status: Status = "too_few"
    shift = decile = None
    if cases >= MIN_CASES:
        gaps = [k / 10 - within / cases for k, within in enumerate(accumulate(tenths[:-1]), 1)]
        # The Dvoretzky-Kiefer-Wolfowitz inequality, one-sided: it holds for any distribution.
        chance = sqrt(log(1 / alpha) / (2 * cases))
        farther, nearer = max(gaps), min(gaps)
        shift = max(gaps, key=abs)
        if farther - chance > SHIFT_TOLERANCE:
            status, shift = "drifted", farther
        elif -nearer - chance > SHIFT_TOLERANCE:
            status = "nearer"
        else:
            status = "unsure" if abs(shift) > SHIFT_TOLERANCE else "steady"
        decile = gaps.index(shift) + 1
    images = cases + faulty
    if images >= MIN_CASES and wilson_interval(faulty, images, alpha)[0] > FAULT_TOLERANCE:
        status = "faulty"
    return Comparison(
        status=status, cases=cases, faulty=faulty, tenths=tenths, shift=shift, decile=decile
    )


def _rank(status: Status) -> int:
    return STATUSES.index(status)


def _explain(comparison: Comparison, when: str) -> str | None:
    if comparison.status == "faulty":
        return (
            f"{comparison.faulty:,} of its {comparison.cases + comparison.faulty:,} images {when} "
            "were unfit to judge: inverted, rotated, blank, badly exposed or the like. Check how "
            "it exposes and exports images."
        )
    if comparison.status == "drifted" and comparison.decile:
        beyond = sum(comparison.tenths[comparison.decile :]) / comparison.cases
        return (
            f"Its chests {when} look unlike those that the model was calibrated on: {beyond:.0%} "
            f"of {comparison.cases:,} lie far from every class, against "
            f"{100 - 10 * comparison.decile}% expected. Have a radiologist check its predictions, "
            "and ask whether its processing or its patients have changed."
        )
    return None
