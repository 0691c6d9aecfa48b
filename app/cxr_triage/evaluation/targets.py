"""What the model is held to, and whether the measured figures meet it."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from cxr_triage.evaluation.cohorts import Cohort
from cxr_triage.evaluation.intervals import Share
from cxr_triage.evaluation.metrics import MEASURES
from cxr_triage.evaluation.stability import WAYS, Stability

# Sarker's 2021 dissertation, on COVIDx, in per cent at 0, 10, 20 and 30% referral.
PUBLISHED_ACCURACY = {
    "Density filter, COVID-Net": (94.82, 97.16, 98.81, 99.18),
    "Density filter, VGG-16": (92.90, 95.01, 96.21, 97.12),
    "SelectiveNet, VGG-16": (92.90, 93.95, 95.26, 96.81),
}
_COVID19_SENSITIVITY, _COVID19_PPV = 94.8, 95.7

Relation = Literal["above", "at least", "at most"]
_HOLDS = {"above": operator.gt, "at least": operator.ge, "at most": operator.le}


@dataclass(frozen=True, slots=True)
class Target:
    on: str
    measure: str
    relation: Relation
    percent: float
    measured: Share
    # By the measured figure, not its interval. None when there was no case to measure it on.
    met: bool | None
    # The whole interval lies on one side of the target.
    settled: bool
    # The target is a published figure on COVIDx, which these radiographs are not.
    from_covidx: bool


def check_targets(
    cohorts: Sequence[Cohort], wrong_pictures_labelled: Share, stability: Stability | None
) -> list[Target]:
    targets = [target for cohort in cohorts for target in _cohort_targets(cohort)]
    targets.append(_check("wrong pictures", "Given a label", "at most", 0, wrong_pictures_labelled))
    changed = stability.overall["label_changed"] if stability else Share(0, 0)
    on, measure = "saved another way", "Label changes to another label"
    targets.append(_check(on, measure, "at most", 0.5, changed))
    if stability and changed.count:
        # An average over eight ways could hide one that fails.
        way = max(stability.by_way, key=lambda way: stability.by_way[way]["label_changed"].count)
        worst = stability.by_way[way]["label_changed"]
        targets.append(_check(on, f"The same, worst way ({WAYS[way][0]})", "at most", 0.5, worst))
    return targets


def _cohort_targets(cohort: Cohort) -> Iterator[Target]:
    # Radiographs without a split are a site's own, so to the model they are another hospital's.
    at_home = cohort.split not in ("external", None)
    if at_home:
        published = PUBLISHED_ACCURACY["Density filter, COVID-Net"]
        figures = [
            (f"Accuracy at {row.percent}% referral", percent, row.accuracy)
            for row, percent in zip(cohort.referral, published, strict=True)
        ]
        tenth = cohort.referral[1]
        figures += [
            (
                "COVID-19 sensitivity at 10% referral",
                _COVID19_SENSITIVITY,
                tenth.sensitivity["covid19"],
            ),
            ("COVID-19 PPV at 10% referral", _COVID19_PPV, tenth.ppv["covid19"]),
        ]
        for measure, percent, share in figures:
            yield _check(cohort.name, measure, "above", percent, share, from_covidx=True)

    limits: dict[str, tuple[Relation, float]] = {
        "wrong_among_predicted": ("at most", 2 if at_home else 5),
        "predicted": ("at least", 60 if at_home else 40),
        "diseased_predicted_normal": ("at most", 1),
        "non_covid19_predicted_covid19": ("at most", 1),
        "other_predicted_normal": ("at most", 3),
        "turned_away": ("at most", 2),
    }
    for name, (relation, percent) in limits.items():
        yield _check(cohort.name, MEASURES[name], relation, percent, cohort.measures[name])


def _check(
    on: str,
    measure: str,
    relation: Relation,
    percent: float,
    share: Share,
    *,
    from_covidx: bool = False,
) -> Target:
    if share.low is None or share.high is None:
        return Target(on, measure, relation, percent, share, None, False, from_covidx)
    holds = _HOLDS[relation]
    met = holds(100 * share.count / share.total, percent)
    settled = holds(100 * share.low, percent) == holds(100 * share.high, percent)
    return Target(on, measure, relation, percent, share, met, settled, from_covidx)
