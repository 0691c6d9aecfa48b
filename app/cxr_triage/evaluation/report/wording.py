"""Figures and names as the page and the terminal both write them."""

from cxr_triage.evaluation.intervals import Share
from cxr_triage.evaluation.targets import Target

COVIDX_CAUTION = (
    "* From Sarker's dissertation, which measured on COVIDx. These radiographs are not COVIDx, "
    "so the comparison is only a guide."
)
_NAMES = {"covid19": "COVID-19", "ct": "CT"}


def name(code: str) -> str:
    return _NAMES.get(code, code.replace("_", " "))


def percent(value: float | None, decimals: int = 1) -> str:
    return "\N{EN DASH}" if value is None else f"{100 * value:.{decimals}f}%"


def counts(share: Share) -> str:
    return f"{share.count:,} of {share.total:,}"


def interval(share: Share) -> str:
    if share.low is None or share.high is None:
        return ""
    return f"{100 * share.low:.1f}\N{EN DASH}{100 * share.high:.1f}"


def goal(target: Target) -> str:
    if target.percent == 0:
        return "none"
    return f"{target.relation} {target.percent:g}%{'*' if target.from_covidx else ''}"


def verdict(target: Target) -> str:
    return {True: "met", False: "missed", None: "no cases"}[target.met]


def tally(targets: list[Target]) -> str:
    verdicts = [target.met for target in targets if target.met is not None]
    return f"{sum(verdicts)} of {len(verdicts)} measured targets met"
