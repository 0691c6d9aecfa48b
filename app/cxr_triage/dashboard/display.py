"""Figures and codes as the page words and scales them."""

from datetime import date

from cxr_triage.dashboard.periods import Step
from cxr_triage.dashboard.shares import Share
from cxr_triage.dashboard.waits import WaitBand

DASH = "\N{EN DASH}"
MAX_ALERTS = 3
MAX_DEVICES = 40

# Other codes read well as they are.
_NAMES = {
    "covid19": "COVID-19",
    "api": "API",
    "stow": "STOW-RS",
    "cstore": "C-STORE",
    "high": "High priority",
    "abnormal_either_disease": "Abnormal: pneumonia or COVID-19",
    "narrow_margin": "Close to two classes",
    "out_of_distribution": "Unlike the chests it learnt from",
    "for_processing": "Raw detector image",
}
# Each status's words, and its badge's tone.
STATUSES = {
    "faulty": ("Faulty images", "danger"),
    "drifted": ("Drifted", "danger"),
    "unsure": ("Too early to say", ""),
    "nearer": ("Nearer than usual", "info"),
    "steady": ("Steady", "good"),
    "too_few": ("Too few cases", ""),
}


def name(code: str) -> str:
    return _NAMES.get(code) or code.replace("_", " ").capitalize()


def number(count: int) -> str:
    return f"{count:,}"


def percent(share: Share) -> str:
    return DASH if share.value is None else f"{_format_percent(share.value)}%"


def interval(share: Share) -> str:
    if share.low is None or share.high is None:
        return DASH
    return f"{_format_percent(share.low)}{DASH}{_format_percent(share.high)}%"


def _format_percent(value: float) -> str:
    """Rounding must not turn a few errors into none."""
    return f"{100 * value:.2f}" if 0 < min(value, 1 - value) < 0.001 else f"{100 * value:.1f}"


def points(shift: float | None) -> str:
    return DASH if shift is None else f"{round(100 * shift):+}".replace("-", "\N{MINUS SIGN}")


def duration(minutes: int) -> str:
    if minutes < 60:
        return f"{minutes} min"
    return f"{minutes // 60} h" if minutes < 48 * 60 else f"{minutes // (24 * 60)} d"


def wait(band: WaitBand | None) -> str:
    if band is None:
        return DASH
    if band.up_to_minutes is None:
        return f"over {duration(band.over_minutes)}"
    return f"within {duration(band.up_to_minutes)}"


def day(value: date) -> str:
    return f"{value.day} {value:%b %Y}"


def step_name(first: date, step: Step) -> str:
    return {"day": f"{first.day} {first:%b}", "month": f"{first:%b %Y}"}.get(step, str(first.year))


def axis_top(highest: float) -> int:
    """A round number at or above it, whose half is whole too."""
    scale = 1
    while highest > 10 * scale:
        scale *= 10
    steps = (2, 4, 6, 8, 10) if scale == 1 else (1.2, 1.6, 2, 3, 4, 5, 6, 8, 10)
    return next(round(step * scale) for step in steps if step * scale >= highest)
