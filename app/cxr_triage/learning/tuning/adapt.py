"""Adapt a bundle to a new site, with a few labels or with none."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.manifest import CHEST_LABELS, Row
from cxr_triage.learning.tuning.head import Head
from cxr_triage.learning.tuning.report import Tuned, count_errors, describe_fit
from cxr_triage.learning.tuning.safety import UNLABELLED
from cxr_triage.learning.tuning.self_training import DROPOUT, sample_beliefs, self_train
from cxr_triage.learning.tuning.site import (
    Learn,
    Site,
    cross_fit,
    learn_labels,
    read_site,
    write_bundle,
)
from cxr_triage.learning.tuning.tuner import Objective, Tuner
from cxr_triage.triage import Bundle

# A light rehearsal keeps a class that the site lacks, and steadies a fit to so few labels.
CENTROID_GUIDED = Objective(label_share=0.5, rehearsal=0.1, balanced=True, learning_rate=4e-3)
SELF_TRAINING = Objective(label_share=0.2, balanced=True, dropout=DROPOUT, confidence_penalty=0.2)
FEWEST_OF_A_CLASS = 5
UNCERTAINTY_HEADER = ("path", "likeliest", "aleatoric", "epistemic")

Uncertainty = tuple[Path, str, float, float]


def adapt_bundle(
    rows: Sequence[Row], parent: Bundle, out: Path, seed: int
) -> tuple[Tuned, list[Uncertainty]]:
    """Also gives each chest's uncertainty under the new bundle, the most epistemic first."""
    tuner = Tuner(parent)
    site, left_out = read_site(rows, tuner)
    objective, learn = choose_method(site)
    head = learn(tuner, site, objective, seed)
    fit = cross_fit(tuner, site, head, objective, seed, learn)
    # Or the next `retrain` would rehearse the adaptation away.
    bundle = write_bundle(tuner, site, fit, tuner.memory.rebase(head), out, seed)

    old, new = (sample_beliefs(tuner, one, site.patches, seed) for one in (tuner.start, head))
    lines = [
        *describe_fit(tuner, fit),
        "Use it at this site alone: chests from elsewhere can lose far more than the memory shows.",
        f"Mean uncertainty here: aleatoric from {old.aleatoric.mean():.3f} to "
        f"{new.aleatoric.mean():.3f}, epistemic from {old.epistemic.mean():.3f} to "
        f"{new.epistemic.mean():.3f}.",
    ]
    if (errors := count_errors(tuner, fit.site)) is None:
        lines.append("Without labels, nothing shows that it is better here.")
    elif errors.balanced[1] >= errors.balanced[0]:
        lines.append("It is no better here than the bundle that it came from.")
    chests = [
        (row.path, CHEST_LABELS[label], round(aleatoric, 5), round(epistemic, 5))
        for row, label, aleatoric, epistemic in zip(
            site.rows, *(values.tolist() for values in new), strict=True
        )
    ]
    return Tuned(bundle, left_out, lines), sorted(chests, key=lambda chest: -chest[3])


def choose_method(site: Site) -> tuple[Objective, Learn]:
    counts = Counter(row.label for row in site.rows)
    if UNLABELLED in counts:
        return SELF_TRAINING, learn_unlabelled
    normal, diseased = counts["normal"], counts["pneumonia"] + counts["covid19"]
    if min(normal, diseased) < FEWEST_OF_A_CLASS:
        raise CxrTriageError(
            "missing_class",
            f"Adapting needs at least {FEWEST_OF_A_CLASS} normal chests and as many with "
            f"pneumonia or COVID-19, and has {normal} and {diseased}.",
        )
    return CENTROID_GUIDED, learn_labels


def learn_unlabelled(tuner: Tuner, site: Site, objective: Objective, seed: int) -> Head:
    return self_train(tuner, site.patches, objective, seed)
