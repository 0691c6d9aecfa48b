"""Learn from a store's verdicts without forgetting, and keep some patients back for the proof."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cxr_triage.cases.reviewed import ReviewedCase
from cxr_triage.cases.studies import LABELS_BY_URGENCY
from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.manifest import Row
from cxr_triage.learning.tuning.head import Head
from cxr_triage.learning.tuning.report import Tuned, describe_fit
from cxr_triage.learning.tuning.safety import Change
from cxr_triage.learning.tuning.site import (
    Site,
    cross_fit,
    read_site,
    recall_change,
    write_bundle,
)
from cxr_triage.learning.tuning.tuner import Objective, Tuner
from cxr_triage.triage import Bundle

RETRAINING = Objective(label_share=0.5, rehearsal=1, holds_centroid_images=True)
# A share of the patients, and a number that is enough for any proof.
HELD_BACK, MOST_HELD_BACK = 0.4, 3000
# In points, on the remembered `val` chests. The real ones lose about twice what the memory shows.
MOST_FORGOTTEN = 0.25
REACHES = (1, 0.8, 0.6, 0.4, 0.2, 0.1)


def hold_back(cases: Sequence[ReviewedCase]) -> set[str]:
    """The latest patients with each verdict, from cases that are oldest first.

    No seed has a say, so trying again cannot find a kinder test. And as reviews come in, the
    proof moves on to patients that no earlier bundle was chosen by.
    """
    verdicts: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        verdicts[case.patient].append(case.label)
    patients: dict[str, list[str]] = defaultdict(list)
    for patient, labels in verdicts.items():
        patients[max(labels, key=LABELS_BY_URGENCY.index)].append(patient)
    share = min(HELD_BACK, MOST_HELD_BACK / max(1, len(verdicts)))
    return {p for some in patients.values() for p in some[round((1 - share) * len(some)) :]}


def retrain_bundle(rows: Sequence[Row], parent: Bundle, out: Path, seed: int) -> Tuned:
    tuner = Tuner(parent)
    site, left_out = read_site(rows, tuner)
    fit = cross_fit(tuner, site, *retrain_head(tuner, site, seed), seed)
    # The memory is passed on as it is, so that small losses cannot add up month by month.
    bundle = write_bundle(tuner, site, fit, tuner.memory, out, seed)
    return Tuned(bundle, left_out, describe_fit(tuner, fit))


def retrain_head(tuner: Tuner, site: Site, seed: int) -> tuple[Head, Objective]:
    """Keeps less of the change until little is forgotten.

    Harder rehearsal would leave the weights free wherever the codebook cannot see them move.
    """
    tuned = tuner.tune(site.teach(), RETRAINING, seed)
    for reach in REACHES:
        objective = replace(RETRAINING, reach=reach)
        head = tuner.settle(tuned, objective)
        if measure_forgetting(tuner, recall_change(tuner, head, "val")) <= MOST_FORGOTTEN:
            return head, objective
    raise CxrTriageError(
        "no_better_model",
        "These verdicts cannot be learnt without losing accuracy on the chests that the model "
        "remembers. Look for wrong ones with `cxr-triage denoise --store`.",
    )


def measure_forgetting(tuner: Tuner, change: Change) -> float:
    """The mean fall in the chance of the right class, in points.

    A rise offsets nothing, since another mix of classes would not share it. And a count of errors
    is too coarse: half a point of a few hundred chests is one or two.
    """
    classes = change.before.class_indices
    before, after = (tuner.score(e).probabilities for e in (change.before.evidence, change.after))
    falls = (before - after)[classes >= 0, classes[classes >= 0]].clip(min=0)
    return float(100 * falls.sum() / max(1, len(falls)))
