"""The one loss behind `retrain` and `adapt`, and the loop that minimises it."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.manifest import CHEST_LABELS
from cxr_triage.learning.devices import choose_device
from cxr_triage.learning.phases import load_network
from cxr_triage.learning.tuning.constraint import project
from cxr_triage.learning.tuning.head import Head
from cxr_triage.learning.tuning.memory import Memory
from cxr_triage.triage import CLASSES, Bundle
from cxr_triage.triage.bundle import MEMORY, WEIGHTS
from cxr_triage.triage.network import STAGES, Evidence
from cxr_triage.triage.scores import Scores, score_evidence

SITE_BATCH, MEMORY_BATCH = 24, 128
LEAST_STEPS, EPOCHS = 100, 8
# Each step reads this share of a chest's patches, in place of augmentation.
PATCH_SHARE = 0.1
LAST_PROJECTIONS = 100
OTHER = CHEST_LABELS.index("other")


@dataclass(frozen=True)
class Objective:
    """The defaults are plain fine-tuning."""

    # Kollias's eta. The rest pulls each chest to its class's centroid, and from the others.
    label_share: float = 1
    # Kollias's lambda: the weight of the error on the remembered chests.
    rehearsal: float = 0
    holds_centroid_images: bool = False
    # Draw each class equally often, and not as often as the site has it.
    balanced: bool = False
    dropout: float = 0
    confidence_penalty: float = 0
    learning_rate: float = 1e-3
    # The share of the change in weights that is kept.
    reach: float = 1


@dataclass(frozen=True)
class Lessons:
    """A site's chests: their patches, their places in `CHEST_LABELS`, and how much each counts."""

    patches: Tensor
    labels: Tensor
    weights: Tensor


class Tuner:
    """A bundle, opened for tuning.

    Its centroids and its scaling stay, and the head is fitted through them. So distances,
    confidences and thresholds keep their meaning from one bundle to the next.
    """

    def __init__(self, parent: Bundle) -> None:
        device = choose_device()
        self.parent = parent
        self.network = load_network(parent.provenance.backbone, parent.folder / WEIGHTS)
        self.start = Head(self.network).to(device)
        self.memory = Memory.from_bytes(parent.read(MEMORY), device)
        stages = [getattr(parent.calibration.scaling, stage) for stage in STAGES]
        self._slopes = torch.tensor([stage.weights[0] for stage in stages], device=device)
        self._biases = torch.tensor([stage.bias for stage in stages], device=device)
        density = parent.density
        self._mask = torch.tensor(density.variance_mask & density.chi_square_mask, device=device)
        self._centroids = torch.tensor(density.centroids, device=device)

    def tune(self, lessons: Lessons, objective: Objective, seed: int) -> Head:
        torch.manual_seed(seed)
        head, odds = copy.deepcopy(self.start), _find_odds(lessons, objective.balanced)
        steps = max(LEAST_STEPS, EPOCHS * int(odds.count_nonzero()) // SITE_BATCH)
        optimiser = torch.optim.Adam(head.parameters(), objective.learning_rate, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        places = lessons.patches.shape[1]
        for rows in torch.multinomial(odds, steps * SITE_BATCH, replacement=True).view(steps, -1):
            some = torch.randperm(places, device=rows.device)[: round(PATCH_SHARE * places)]
            features = head.pool(lessons.patches[rows[:, None], some])
            loss = self._site_loss(head, features, lessons.labels[rows], objective)
            if objective.rehearsal:
                loss = loss + objective.rehearsal * self._memory_loss(head)
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            schedule.step()
            if objective.holds_centroid_images:
                project(head, self.memory, rounds=1)
        return self.settle(head, objective)

    def settle(self, tuned: Head, objective: Objective) -> Head:
        """A copy, taken back to the objective's reach and fit to be stored."""
        head = copy.deepcopy(tuned)
        with torch.no_grad():
            for new, old in zip(head.parameters(), self.start.parameters(), strict=True):
                new.lerp_(old, 1 - objective.reach)
        if objective.holds_centroid_images:
            project(head, self.memory, rounds=LAST_PROJECTIONS)
        if not all(parameter.isfinite().all() for parameter in head.parameters()):
            raise CxrTriageError("training_diverged", "The tuned weights are not finite.")
        with torch.no_grad():  # As a bundle stores them, since thresholds are set on these.
            for weight in (head.weight, head.stage_weight):
                weight.copy_(weight.half())
        return head

    def log_chances(self, logits: Tensor) -> Tensor:
        """Of each of `CHEST_LABELS`, as the bundle would scale them."""
        scaled = logits * self._slopes + self._biases
        abnormal, opacity, covid19 = functional.logsigmoid(scaled).unbind(-1)
        normal, other, pneumonia = functional.logsigmoid(-scaled).unbind(-1)
        diseased = abnormal + opacity
        return torch.stack([normal, diseased + pneumonia, diseased + covid19, abnormal + other], -1)

    @torch.no_grad()
    def examine(self, head: Head, patches: Tensor) -> Evidence:
        return _as_evidence(head, head.pool_all(patches))

    @torch.no_grad()
    def recall(self, head: Head, split: str) -> Evidence:
        return _as_evidence(head, self.memory.recall(head, self.memory.list_rows(split)))

    def score(self, evidence: Evidence) -> Scores:
        return score_evidence(evidence, self.parent.density, self.parent.calibration.scaling)

    def _site_loss(
        self, head: Head, features: Tensor, labels: Tensor, objective: Objective
    ) -> Tensor:
        chances = self.log_chances(head.judge(functional.dropout(features, objective.dropout)))
        entropy = -(chances.exp() * chances).sum(1).mean()
        misfit = functional.nll_loss(chances, labels) - objective.confidence_penalty * entropy
        points = functional.normalize(features[:, self._mask])
        distances = (points[:, None] - self._centroids).square().sum(2)
        own = labels.clamp(max=len(CLASSES) - 1)
        pull = distances.gather(1, own[:, None])[:, 0]
        push = functional.cross_entropy(-distances, own, reduction="none")
        guidance = ((pull + push) * (labels != OTHER)).mean()
        return objective.label_share * misfit + (1 - objective.label_share) * guidance

    def _memory_loss(self, head: Head) -> Tensor:
        """Against the old answers, not the labels, which would teach each source's look."""
        memory, rows = self.memory, self.memory.list_rows("train")
        rows = rows[torch.randint(len(rows), (MEMORY_BATCH,), device=rows.device)]
        features = memory.recall(head, rows)
        new, old = self.log_chances(head.judge(features)), self.log_chances(memory.logits[rows])
        turned = 1 - functional.cosine_similarity(features, memory.features[rows].float()).mean()
        return functional.kl_div(new, old, reduction="batchmean", log_target=True) + turned


def _find_odds(lessons: Lessons, balanced: bool) -> Tensor:
    if not balanced:
        return lessons.weights
    totals = lessons.weights.new_zeros(len(CHEST_LABELS))
    totals.index_add_(0, lessons.labels, lessons.weights)
    # `other` is no class, so it is lifted no more than the commonest one.
    totals[OTHER] = totals.max()
    return lessons.weights / totals.clamp(min=1e-12)[lessons.labels]


def _as_evidence(head: Head, features: Tensor) -> Evidence:
    for_gates = np.empty((len(features), 0), np.float32)
    return Evidence(features.cpu().numpy(), head.judge(features).cpu().numpy(), *[for_gates] * 2)
