"""How often the rule promotes a candidate whose true errors are known, at a made-up site.

    python -m benchmarks.promotion [--runs 100] [--cases 2000 6000]

Readers see each case that the serving bundle refers, and 5% of the others. The plain rule beside
it promotes when accuracy on the reviewed cases is no lower.
"""

import argparse
import random

from benchmarks.tables import print_headings, print_row
from cxr_triage.lifecycle import rule
from cxr_triage.lifecycle.comparing import read_margins
from cxr_triage.lifecycle.rule import Pair, Result
from cxr_triage.settings import Settings

CLEARED, DOUBTED = Result(True, "normal"), Result(False, "normal")
NAMED, FLAGGED = Result(True, "pneumonia"), Result(False, "pneumonia")
PREVALENCE = {"normal": 0.6, "pneumonia": 0.25, "other": 0.15}
# What the serving bundle makes of each label.
SERVING = {
    "normal": {CLEARED: 0.45, DOUBTED: 0.45, FLAGGED: 0.1},
    "pneumonia": {CLEARED: 0.005, DOUBTED: 0.08, FLAGGED: 0.615, NAMED: 0.3},
    "other": {CLEARED: 0.03, DOUBTED: 0.2, FLAGGED: 0.77},
}
# By label and the serving result: what the candidate may answer instead, and how often.
GAINS = {
    ("normal", DOUBTED): (CLEARED, 0.4),
    ("normal", FLAGGED): (DOUBTED, 0.3),
    ("normal", CLEARED): (DOUBTED, 0.1),
}
CANDIDATES = {
    "the same answers": {},
    "clears more normal chests, with no new error": GAINS,
    "that, but clears 1 point more of the diseased, which readers see": GAINS
    | {("pneumonia", DOUBTED): (CLEARED, 0.01 / 0.08)},
    "that, but the point is of predictions, which readers seldom see": GAINS
    | {("pneumonia", NAMED): (CLEARED, 0.01 / 0.3)},
    "that, but clears 2 points more of the abnormal, all `other`": GAINS
    | {("other", DOUBTED): (CLEARED, 0.02 * 0.4 / 0.15 / 0.2)},
}


def draw_pairs(changes, cases, blind_share, chance):
    def choose(shares):
        return chance.choices(list(shares), shares.values())[0]

    for patient in range(cases):
        label = choose(PREVALENCE)
        serving = choose(SERVING[label])
        instead, share = changes.get((label, serving), (serving, 0))
        candidate = instead if chance.random() < share else serving
        is_read = not serving.predicted or chance.random() < blind_share
        yield Pair(patient, serving, candidate, label if is_read else None)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--cases", type=int, nargs="+", default=[2000, 6000])
    options = parser.parse_args()
    rule.MAX_GROWTH = 1  # How many more cases it would take decides nothing, and is slow to find.
    settings, chance = Settings(), random.Random(0)
    sizes = (f"promoted at {cases:,} cases" for cases in options.cases)
    print_headings("candidate", *sizes, "by the plain rule")
    for name, changes in CANDIDATES.items():
        promoted, plain = dict.fromkeys(options.cases, 0), 0
        for cases in options.cases * options.runs:
            pairs = list(draw_pairs(changes, cases, settings.blind_share, chance))
            finding = rule.overall(rule.weigh(pairs, read_margins(settings)))
            promoted[cases] += finding in ("better", "no_worse")
            gains = (
                (p.candidate.leaning == p.label) - (p.serving.leaning == p.label) for p in pairs
            )
            plain += sum(gains) >= 0
        shares = [*promoted.values(), plain / len(options.cases)]
        print_row(name, *(f"{share / options.runs:.0%}" for share in shares))


if __name__ == "__main__":
    main()
