"""Figures and names as the page and the terminal both write them."""

from cxr_triage.evaluation.intervals import Estimate, Share
from cxr_triage.evaluation.targets import Target

COVIDX_CAUTION = (
    "* From Sarker's dissertation, which measured on COVIDx. These radiographs are not COVIDx, "
    "so the comparison is only a guide."
)
UNSETTLED = "? The 95% interval spans the target, so these cases do not settle it."
_NAMES = {
    "covid19": "COVID-19",
    "ct": "CT",
    "abnormal_either_disease": "abnormal, could be either disease",
}


def name(code: str) -> str:
    return _NAMES.get(code, code.replace("_", " "))


def percent(value: float | None, decimals: int = 1) -> str:
    return "\N{EN DASH}" if value is None else f"{100 * value:.{decimals}f}%"


def counts(share: Share) -> str:
    return f"{share.count:,} of {share.total:,}"


def interval(figure: Share | Estimate, decimals: int = 1) -> str:
    # Resamples that all agree show that the cases are few, not that the figure is exact.
    if figure.low is None or figure.high is None or figure.low == figure.high:
        return ""
    return f"{100 * figure.low:.{decimals}f}\N{EN DASH}{100 * figure.high:.{decimals}f}%"


def points(difference: float) -> str:
    return f"{100 * difference:+z.2f}".replace("-", "\N{MINUS SIGN}")


def comparison(excess: Estimate) -> str:
    return "worse" if excess.low > 0 else "better" if excess.high < 0 else "unclear"


def goal(target: Target) -> str:
    if target.percent == 0:
        return "none"
    return f"{target.relation} {target.percent:g}%{'*' if target.from_covidx else ''}"


def verdict(target: Target) -> str:
    if target.met is None:
        return "no cases"
    return ("met" if target.met else "missed") + ("" if target.settled else "?")


def tally(targets: list[Target]) -> str:
    measured = [target for target in targets if target.met is not None]
    met = [target for target in measured if target.met]
    settled = sum(target.settled for target in met)
    return f"{len(met)} of {len(measured)} measured targets met, {settled} with 95% confidence"
