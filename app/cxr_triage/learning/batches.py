"""Random, augmented batches from the corpus."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cxr_triage.learning.augment import mark, reframe, reprocess
from cxr_triage.learning.corpus import Corpus
from cxr_triage.learning.opacities import paint_opacities
from cxr_triage.learning.wrong_pictures import spoil_chests, vary_wrong_pictures
from cxr_triage.triage.network import ABNORMAL

PAINTED_SHARE = 0.12


@dataclass(frozen=True)
class ChestBatch:
    # Framed at random but with their own tones, and as another hospital might show them.
    plain: Tensor
    restyled: Tensor
    # Two channels: the lungs, and painted opacities.
    masks: Tensor
    targets: Tensor
    weights: Tensor


def draw_chests(
    corpus: Corpus, odds: Tensor, size: int, painted_share: float = PAINTED_SHARE
) -> ChestBatch:
    painted = round(size * painted_share)
    rows = _draw(odds, size)
    rows[:painted] = _draw(corpus.canvas_odds * (odds > 0), painted)
    pixels, lungs = corpus.chests[rows] / 255, corpus.lungs[rows] / 255
    targets, weights = corpus.targets[rows], corpus.weights[rows]
    opacities = torch.zeros_like(lungs)
    if painted:
        pixels[:painted], opacities[:painted] = paint_opacities(pixels[:painted], lungs[:painted])
        targets[:painted] = 0
        targets[:painted, ABNORMAL] = weights[:painted] = 1
    plain, masks = reframe(pixels, torch.cat([lungs, opacities], dim=1))
    return ChestBatch(plain, mark(reprocess(plain), corpus.marks), masks, targets, weights)


def draw_wrong_pictures(corpus: Corpus, size: int) -> tuple[Tensor, Tensor]:
    """Pictures for the gate to turn away, and the kind of each."""
    rows = _draw(corpus.chest_odds, max(2, size // 3))
    spoilt, spoilt_kinds = spoil_chests(corpus.chests[rows] / 255, corpus.lungs[rows] / 255)
    rows = _draw(corpus.wrong_odds, size - len(spoilt))
    kinds = corpus.wrong_kinds[rows]
    pixels = torch.cat([spoilt, vary_wrong_pictures(corpus.wrong_pictures[rows] / 255, kinds)])
    pixels, _ = reframe(pixels, torch.zeros_like(pixels), zoom=0.25)
    return mark(reprocess(pixels), corpus.marks), torch.cat([spoilt_kinds, kinds])


def _draw(odds: Tensor, count: int) -> Tensor:
    # torch.multinomial would wait for the GPU to check its input.
    ceilings = odds.cumsum(0)
    draws = torch.rand(count, dtype=odds.dtype, device=odds.device) * ceilings[-1]
    return torch.searchsorted(ceilings, draws, right=True).clamp(max=len(odds) - 1)
