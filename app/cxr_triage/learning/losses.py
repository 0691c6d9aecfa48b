"""What each phase of training minimises, on one fresh batch a call."""

import torch
from torch import Tensor
from torch.nn import functional

from cxr_triage.learning.batches import draw_chests, draw_wrong_pictures
from cxr_triage.learning.corpus import Corpus
from cxr_triage.learning.devices import run
from cxr_triage.learning.model import FEATURES, Outputs, TriageNet
from cxr_triage.triage.network import ABNORMAL, COVID19, OPACITY

WRONG_PICTURE_SHARE = 0.16
TEACHER_SHARE = 0.7
ROUNDING_WEIGHT = 1.0
FOCUS_WEIGHT = 0.4


def lung_loss(network: TriageNet, corpus: Corpus, size: int) -> Tensor:
    batch = draw_chests(corpus, corpus.chest_odds * corpus.has_lungs, size, painted_share=0)
    return _mask_loss(run(network, batch.restyled).lung_logits, batch.masks)


def teacher_loss(teacher: TriageNet, corpus: Corpus, size: int) -> Tensor:
    """The teacher sees only the sources that teach "abnormal", so it cannot lean on the source."""
    batch = draw_chests(corpus, corpus.chest_odds * corpus.weights[:, ABNORMAL], size)
    outputs = run(teacher, batch.restyled)
    stages = _stage_losses(outputs.stage_logits, batch.targets, batch.weights)
    masks = _mask_loss(outputs.lung_logits, batch.masks)
    return stages[ABNORMAL] + 0.3 * stages[OPACITY] + masks


def student_loss(
    student: TriageNet, teacher: TriageNet | None, corpus: Corpus, size: int
) -> Tensor:
    wrong = max(3, round(size * WRONG_PICTURE_SHARE))
    batch = draw_chests(corpus, corpus.chest_odds, size - wrong)
    wrong_pictures, wrong_kinds = draw_wrong_pictures(corpus, wrong)
    outputs = run(student, torch.cat([batch.restyled, wrong_pictures]))
    chests = Outputs(*(output[:-wrong] for output in outputs))

    targets, weights = batch.targets, batch.weights
    if teacher is not None:
        with torch.no_grad():
            taught = run(teacher, batch.plain).stage_logits.sigmoid()
        blended = torch.lerp(taught, targets, weights * (1 - TEACHER_SHARE))
        targets[:, :COVID19] = blended[:, :COVID19]
        weights[:, ABNORMAL], weights[:, OPACITY] = 1, targets[:, ABNORMAL]
        # A chest that looks clear could teach COVID-19 only by its source.
        weights[:, COVID19] *= targets[:, ABNORMAL]

    stages = _stage_losses(chests.stage_logits, targets, weights)
    kinds = functional.pad(wrong_kinds, [size - wrong, 0])
    return (
        stages[ABNORMAL]
        + 0.3 * stages[OPACITY]
        + 0.5 * stages[COVID19]
        + ROUNDING_WEIGHT * _rounding_loss(chests.features, targets)
        + FOCUS_WEIGHT * _focus_loss(chests.activations, student.stages.weight, batch.masks)
        + _mask_loss(chests.lung_logits, batch.masks)
        + functional.cross_entropy(outputs.picture_logits, kinds)
    )


def _stage_losses(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    losses = functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="none")
    return losses.sum(0) / weights.sum(0).clamp(min=1)


def _mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    masks = functional.adaptive_avg_pool2d(masks, (logits.shape[2], logits.shape[3]))
    losses = functional.binary_cross_entropy_with_logits(logits, masks, reduction="none")
    # Painted opacities cover a small part of the map.
    return losses[:, 0].mean() + 5 * losses[:, 1].mean()


def _rounding_loss(features: Tensor, targets: Tensor) -> Tensor:
    """Pull the features towards their class's own block of channels, which rounds the clusters."""
    abnormal, covid19 = targets[:, ABNORMAL], targets[:, COVID19]
    shares = torch.stack([1 - abnormal, abnormal * (1 - covid19), abnormal * covid19], dim=1)
    centres = shares[:, torch.arange(FEATURES, device=features.device) % 3]
    return 1 - functional.cosine_similarity(features, centres).mean()


def _focus_loss(activations: Tensor, stage_weights: Tensor, masks: Tensor) -> Tensor:
    """The share of all evidence outside the lungs, and of "abnormal" away from a painted opacity.

    Only the map's average is otherwise taught, so its heat could lie anywhere.
    """
    coarse = functional.adaptive_avg_pool2d(masks, (activations.shape[2], activations.shape[3]))
    lungs, opacities = (2 * coarse).clamp(max=1).unbind(1)
    abnormal = torch.einsum("bchw,c->bhw", activations, stage_weights[ABNORMAL].detach().relu())

    def share_outside(evidence: Tensor, region: Tensor) -> Tensor:
        return 1 - (evidence * region).sum((1, 2)) / evidence.sum((1, 2)).clamp(min=1e-6)

    painted = opacities.amax((1, 2)) > 0.2
    astray = (share_outside(abnormal, opacities) * painted).sum() / painted.sum().clamp(min=1)
    return share_outside(activations.mean(1), lungs).mean() + 0.5 * astray
