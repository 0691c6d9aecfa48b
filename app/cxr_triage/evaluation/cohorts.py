"""The figures for one set of chests: a split, or one external source."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from cxr_triage.evaluation import metrics
from cxr_triage.evaluation.baselines import Comparison, Scorer, compare_scores
from cxr_triage.evaluation.intervals import Share
from cxr_triage.evaluation.judging import Judged
from cxr_triage.evaluation.manifest import CHEST_LABELS, DEFAULT_SOURCE, SPLITS, Row
from cxr_triage.evaluation.outcomes import Outcomes
from cxr_triage.evaluation.shortcuts import Blanking, measure_blanking

UNKNOWN = "unknown"
_AGE_BANDS = {40: "under 40", 60: "40 to 59", 80: "60 to 79", float("inf"): "80 and over"}


@dataclass(frozen=True, slots=True)
class Subgroup:
    labels: dict[str, int]
    measures: dict[str, Share]


@dataclass(frozen=True, slots=True)
class Cohort:
    name: str
    split: str | None
    # Set for a cohort that is one source's part of `external`.
    source: str | None
    patients: int
    labels: dict[str, int]
    measures: dict[str, Share]
    referral: list[metrics.AtReferral]
    reasons: dict[str, int]
    decisions: dict[str, dict[str, int]]
    leanings: dict[str, dict[str, int]]
    reliability: metrics.Reliability
    comparison: Comparison | None
    subgroups: dict[str, dict[str, Subgroup]]
    blanking: Blanking | None


def measure_cohorts(chests: Sequence[Judged], scorers: dict[str, Scorer]) -> list[Cohort]:
    """Each split apart, and after `external` each of its sources, if it has several."""
    cohorts = []
    by_split = _group(chests, lambda row: row.split)
    for split in (*SPLITS, None):
        if not (members := by_split.get(split or UNKNOWN)):
            continue
        name = split or ("all" if len(by_split) == 1 else "without a split")
        cohorts.append(_measure(name, None, members, scorers))
        by_source = _group(members, lambda row: row.source)
        if split in ("external", None) and len(by_source) > 1:
            cohorts += [
                _measure(f"{name}: {source}", source, group, scorers)
                for source, group in by_source.items()
            ]
    return cohorts


def count_reasons(pictures: Iterable[Judged]) -> dict[str, int]:
    codes = (reason.code for picture in pictures for reason in picture.decision.reasons)
    return dict(Counter(codes).most_common())


def _measure(
    name: str, source: str | None, chests: Sequence[Judged], scorers: dict[str, Scorer]
) -> Cohort:
    outcomes = Outcomes.of(chests)
    cases = outcomes.three_class
    return Cohort(
        name=name,
        split=chests[0].row.split,
        source=source,
        patients=int(outcomes.patients.max()) + 1,
        labels=_count_labels(chests),
        measures=metrics.at_default_thresholds(outcomes),
        referral=metrics.referral_table(cases, metrics.referral_order(cases.confidence)),
        reasons=count_reasons(chests),
        decisions=metrics.confusion_matrix(outcomes, outcomes.predicted, "referred"),
        leanings=metrics.confusion_matrix(outcomes, ~outcomes.turned_away, "turned_away"),
        reliability=metrics.reliability(outcomes),
        comparison=None if source else compare_scores(chests, scorers),
        subgroups={} if source else _subgroups(chests),
        blanking=measure_blanking(chests),
    )


def _count_labels(chests: Iterable[Judged]) -> dict[str, int]:
    labels = Counter(chest.row.label for chest in chests)
    return {label: labels[label] for label in CHEST_LABELS if labels[label]}


def _subgroups(chests: Sequence[Judged]) -> dict[str, dict[str, Subgroup]]:
    by_age = sorted(chests, key=lambda chest: chest.row.age or 0)
    facts = {
        "source": _group(chests, lambda row: row.source),
        "sex": _group(chests, lambda row: row.sex),
        "age": _group(by_age, _age_band, sort=False),
        "view": _group(chests, lambda row: row.view),
    }
    return {
        fact: {
            value: Subgroup(_count_labels(group), metrics.at_default_thresholds(Outcomes.of(group)))
            for value, group in groups.items()
        }
        for fact, groups in facts.items()
        if set(groups) - {UNKNOWN, DEFAULT_SOURCE}
    }


def _age_band(row: Row) -> str | None:
    age = row.age
    return None if age is None else next(band for end, band in _AGE_BANDS.items() if age < end)


def _group(
    chests: Iterable[Judged], fact: Callable[[Row], str | None], *, sort: bool = True
) -> dict[str, list[Judged]]:
    groups = defaultdict(list)
    for chest in chests:
        groups[fact(chest.row) or UNKNOWN].append(chest)
    order = sorted(groups, key=lambda value: (value == UNKNOWN, value if sort else ""))
    return {value: groups[value] for value in order}
