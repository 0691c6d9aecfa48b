"""Bayesian self-training: the surest unlabelled chests teach the rest."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cxr_triage.learning.tuning.head import Head
from cxr_triage.learning.tuning.tuner import Lessons, Objective, Tuner

DROPOUT, PASSES = 0.3, 32
# The share of each label's chests that is taken in each round.
SHARES = (0.4, 0.7)
# Keeps a few very sure chests from taking all the weight.
UNCERTAINTY_FLOOR = 0.1


class Beliefs(NamedTuple):
    """One row a chest. The two uncertainties add up to the Gini impurity of the mean chances."""

    # Places in `CHEST_LABELS`.
    labels: Tensor
    # The doubt within each pass, which is the picture's own; and between passes, the model's.
    aleatoric: Tensor
    epistemic: Tensor


@torch.no_grad()
def sample_beliefs(
    tuner: Tuner, head: Head, patches: Tensor, seed: int, dropout: float = DROPOUT
) -> Beliefs:
    """Monte-Carlo dropout on the features."""
    torch.manual_seed(seed)
    features = head.pool_all(patches)
    logits = [head.judge(functional.dropout(features, dropout)) for _ in range(PASSES)]
    chances = tuner.log_chances(torch.stack(logits)).exp()
    return Beliefs(
        labels=chances.mean(0).argmax(1),
        aleatoric=(chances * (1 - chances)).mean(0).sum(1),
        epistemic=chances.var(0, correction=0).sum(1),
    )


def self_train(tuner: Tuner, patches: Tensor, objective: Objective, seed: int) -> Head:
    """Each round starts from the parent again, so that only its labels carry over."""
    head = tuner.start
    for share in SHARES:
        beliefs = sample_beliefs(tuner, head, patches, seed, objective.dropout)
        lessons = Lessons(patches, beliefs.labels, weigh_surest(beliefs, share))
        head = tuner.tune(lessons, objective, seed)
    return head


def weigh_surest(beliefs: Beliefs, share: float) -> Tensor:
    """By inverse uncertainty. Within each label, or the commonest would crowd out the others."""
    sureness = 1 / (UNCERTAINTY_FLOOR + beliefs.aleatoric + beliefs.epistemic)
    weights = torch.zeros_like(sureness)
    for label in set(beliefs.labels.tolist()):
        rows = (beliefs.labels == label).nonzero()[:, 0]
        surest = rows[sureness[rows].topk(max(1, round(share * len(rows)))).indices]
        weights[surest] = sureness[surest]
    return weights
