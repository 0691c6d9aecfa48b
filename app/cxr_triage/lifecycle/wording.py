"""A comparison and a shadow run in words, the same on the page and in the terminal."""

import math

from cxr_triage.lifecycle.comparing import Comparison
from cxr_triage.lifecycle.rule import ALPHA, MEASURES, Difference
from cxr_triage.lifecycle.shadow import OUTCOMES, Shadowed
from cxr_triage.triage import CLASS_NAMES, CLASSES

HEADER = ("Measure", "Serving", "Candidate", "At worst", "Allowed", "Finding")
KEY = "At worst: the change in points, with 95% confidence."
FINDINGS = {"better": "better", "no_worse": "no worse", "undecided": "undecided", "worse": "worse"}
OUTCOME_NAMES = dict(zip(OUTCOMES, (*CLASS_NAMES.values(), "referred", "turned away"), strict=True))
_CAUSES = {
    "seen": "of patients that a bundle may have seen",
    "lost": "whose original is lost",
    "turned_away": "that both turn away",
    "disputed": "disputed",
    "awaiting_reader": "awaiting another reader",
    "copy": "copies of another",
}


def tabulate(comparison: Comparison) -> list[tuple[str, ...]]:
    """A row under `HEADER` for each measure."""

    def cells(name: str, one: Difference) -> tuple[str, ...]:
        title, sign, _ = MEASURES[name]
        shares = ("none" if x is None else f"{x:.1f}%" for x in (one.serving, one.candidate))
        at_worst = "" if one.at_worst is None else f"{sign * one.at_worst:+.1f}"
        return title, *shares, at_worst, f"{sign * one.margin:+.1f}", FINDINGS[one.finding]

    return [cells(name, difference) for name, difference in comparison.differences.items()]


def describe_cases(comparison: Comparison) -> str:
    text = (
        f"On {comparison.reviewed:,} reviewed cases of {comparison.patients:,} patients that "
        f"neither bundle has seen, and {comparison.unread:,} unread ones."
    )
    causes = [f"{count:,} {_CAUSES[cause]}" for cause, count in comparison.left_out.items()]
    return f"{text} Reviewed cases left out: {'; '.join(causes)}." if causes else text


def describe_shadow(shadowed: Shadowed, waiting: int) -> str:
    pending = f" {waiting:,} more wait for it." if waiting else ""
    if not (total := shadowed.total()):
        return f"The candidate has judged no live case yet.{pending}"
    given, own = (sum(n for pair, n in shadowed.items() if pair[i] in CLASSES) for i in (0, 1))
    same = sum(count for (one, other), count in shadowed.items() if one == other)
    return (
        f"Of the latest {total:,} cases in shadow, {given / total:.1%} were predicted, and the "
        f"candidate predicts {own / total:.1%}. It gives {same / total:.1%} the same outcome."
        f"{pending}"
    )


def conclude(comparison: Comparison) -> str:
    def having(finding: str) -> dict[str, Difference]:
        return {name: d for name, d in comparison.differences.items() if d.finding == finding}

    def titles(names: dict[str, Difference]) -> str:
        return " and in ".join(MEASURES[name].title.lower() for name in names)

    if comparison.finding == "no_worse":
        return "The candidate is no worse on any measure."
    if comparison.finding == "better":
        return (
            f"The candidate is no worse on any measure, and better in {titles(having('better'))}."
        )
    if comparison.finding == "worse":
        return f"The candidate is worse in {titles(having('worse'))}."

    undecided = having("undecided")
    if behind := {n: d for n, d in undecided.items() if d.at_worst and d.more_needed is None}:
        return (
            f"Too few cases to tell, and so far the candidate is behind in {titles(behind)}. "
            "More cases like these would not make it pass."
        )
    if empty := [name for name, difference in undecided.items() if difference.at_worst is None]:
        # What it takes when the bundles never differ.
        least = {n: math.ceil(math.log(ALPHA, 1 - undecided[n].margin / 100)) for n in empty}
        name = max(least, key=least.__getitem__)
        return (
            f"Too few cases to tell. It takes reviewed cases of at least {least[name]:,} patients "
            f"that are {MEASURES[name].among}, and there are none."
        )
    most = max(difference.more_needed or 0 for difference in undecided.values())
    return (
        f"Too few cases to tell. If the figures hold, it takes about {most:,} more reviewed cases."
    )
