import numpy as np
import pytest

from cxr_triage.dashboard.drift import compare_devices

EVEN = np.full(10, 0.1)


def tilted(shift):
    """That share of the chests moves from the nearer half to the farther."""
    return EVEN + np.repeat([-shift / 5, shift / 5], 5)


def alert_rate(cases, shares, devices):
    random = np.random.default_rng(0)
    sites = random.multinomial(cases, shares, size=(200, devices)).tolist()
    found = [compare_devices({str(n): row for n, row in enumerate(site)}, {}) for site in sites]
    return np.mean([any(one.alert for one in site) for site in found])


@pytest.mark.parametrize("cases", [5, 30, 100, 1000, 1_000_000])
@pytest.mark.parametrize("shift", [0, 0.14])
def test_neither_chance_nor_a_slight_shift_raises_an_alert_among_many_devices(cases, shift):
    assert alert_rate(cases, tilted(shift), devices=20) <= 0.01


@pytest.mark.parametrize(("cases", "shift"), [(100, 0.4), (300, 0.32), (3000, 0.21)])
def test_a_real_shift_raises_one(cases, shift):
    assert alert_rate(cases, tilted(shift), devices=1) >= 0.95


@pytest.mark.parametrize(
    ("counts", "status", "shift"),
    [
        ([0] * 9 + [29], "too_few", None),
        ([0] * 9 + [30], "drifted", 0.9),
        ([30], "nearer", -0.9),
        ([2] * 5 + [6] * 5, "unsure", 0.25),
        ([50] * 10, "steady", 0),
        ([50] * 10 + [40], "steady", 0),
        ([0] * 10 + [5], "too_few", None),
        ([0] * 10 + [30], "faulty", None),
    ],
)
def test_statuses(counts, status, shift):
    (device,) = compare_devices({"Room": counts}, {})
    assert (device.status, device.period.shift) == (status, pytest.approx(shift))
    assert bool(device.alert) == (status in ("drifted", "faulty"))


def test_a_long_period_does_not_hide_the_last_week():
    period = {"Busy": [9000] * 10, "Changed": [1000] * 9 + [1080]}
    changed, busy = compare_devices(period, {"Changed": [20] + [0] * 8 + [80]})
    assert (changed.status, changed.period.status, busy.status) == ("drifted", "steady", "steady")
    assert "last 7 days" in changed.alert
    assert "80% of 100 lie far from every class, against 10% expected" in changed.alert
