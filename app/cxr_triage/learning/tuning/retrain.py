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
from cxr_triage.learning.tuning.report import Tuned, count_errors, describe_fit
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
# In points of accuracy on the remembered `val` chests.
MOST_FORGOTTEN = 0.5
REHEARSALS = (1, 4, 16, 64)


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
    """Rehearses harder until little is forgotten."""
    for rehearsal in REHEARSALS:
        objective = replace(RETRAINING, rehearsal=rehearsal)
        head = tuner.tune(site.teach(), objective, seed)
        errors = count_errors(tuner, recall_change(tuner, head, "val"))
        if errors is None or errors.plain[1] - errors.plain[0] <= MOST_FORGOTTEN:
            break
    else:
        raise CxrTriageError(
            "no_better_model",
            f"Learning these verdicts would cost more than {MOST_FORGOTTEN} points of accuracy on "
            "the chests that the model remembers. Look for wrong ones with `cxr-triage denoise`.",
        )
    return head, objective
