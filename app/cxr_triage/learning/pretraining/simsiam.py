"""SimSiam (Chen and He 2021): learn, without labels, what two views of a radiograph share."""

import math
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from cxr_triage.learning.augment import reprocess
from cxr_triage.learning.encoder import Encoder
from cxr_triage.learning.fields import chance, uniform
from cxr_triage.learning.optimise import optimise
from cxr_triage.learning.pretraining.collapse import check_projections

PROJECTION = 512
VIEW_SIZE = 128
# Of the frame's side. A view then shows the chest at about the scale at which it is served, and
# always much of both lungs: two small crops need not share a finding.
VIEW_SIDES = (0.55, 0.9)
# For a batch of 32.
LEARNING_RATE = 2e-4


class SimSiam(Encoder):
    def __init__(self, backbone: str, *, pretrained: bool) -> None:
        super().__init__(backbone, pretrained=pretrained)
        self.projector = nn.Sequential(
            *_dense(self.channels, PROJECTION),
            nn.ReLU(),
            nn.Linear(PROJECTION, PROJECTION, bias=False),
            nn.BatchNorm1d(PROJECTION, affine=False),
        )
        self.predictor = nn.Sequential(
            *_dense(PROJECTION, PROJECTION // 4), nn.ReLU(), nn.Linear(PROJECTION // 4, PROJECTION)
        )

    def forward(self, one: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
        """The negative cosine of each view's prediction to the other view, and the projections."""
        projections = [self.projector(self.encode(view)[1].mean((2, 3))) for view in (one, other)]
        predictions = torch.cat([self.predictor(projection) for projection in projections])
        # The stop-gradient is all that keeps every picture from one answer.
        targets = torch.cat(projections[::-1]).detach()
        return -functional.cosine_similarity(predictions, targets).mean(), targets


def train_simsiam(
    network: SimSiam, frames: Tensor, steps: int, batch_size: int, seed: int, result: Path
) -> None:
    """`frames` are (pictures, 1, rows, columns) of bytes. Resumes as `optimise` does."""

    def loss() -> Tensor:
        pixels = frames[torch.randperm(len(frames), device=frames.device)[:batch_size]] / 255
        negative_cosine, projections = network.forward(crop(pixels), crop(reprocess(pixels)))
        check_projections(projections)
        return negative_cosine

    rate = LEARNING_RATE * math.sqrt(batch_size / 32)
    optimise(network, loss, steps=steps, learning_rate=rate, seed=seed, result=result)


def crop(pixels: Tensor, sides: tuple[float, float] = VIEW_SIDES) -> Tensor:
    """A random part of each picture, turned a little and flipped at even odds."""
    width, height = uniform(pixels, *sides), uniform(pixels, *sides)
    x, y = (uniform(pixels, -1, 1) * (1 - side) for side in (width, height))
    width = torch.where(chance(pixels, 0.5), -width, width)
    angle = uniform(pixels, -0.15, 0.15)
    cos, sin = angle.cos(), angle.sin()
    affine = torch.cat([width * cos, -height * sin, x, width * sin, height * cos, y], dim=1)
    shape = [len(pixels), 1, VIEW_SIZE, VIEW_SIZE]
    grid = functional.affine_grid(affine.view(-1, 2, 3), shape, align_corners=False)
    return functional.grid_sample(pixels, grid, padding_mode="border", align_corners=False)


def _dense(inputs: int, outputs: int) -> tuple[nn.Module, nn.Module]:
    return nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs)
