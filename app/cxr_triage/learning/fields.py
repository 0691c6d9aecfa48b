"""Random numbers, blurs and noise for a whole batch at once, on the batch's own device."""

from functools import cache

import torch
from torch import Tensor

from cxr_triage.triage.preprocessing import INPUT_SIZE


def uniform(batch: Tensor, low: float, high: float) -> Tensor:
    """One draw a picture, shaped to broadcast over it."""
    return torch.empty(len(batch), 1, 1, 1, device=batch.device).uniform_(low, high)


def chance(batch: Tensor, probability: float) -> Tensor:
    return uniform(batch, 0, 1) < probability


def sometimes(probability: float, changed: Tensor, unchanged: Tensor) -> Tensor:
    return torch.where(chance(changed, probability), changed, unchanged)


@cache
def coordinates(device: torch.device) -> tuple[Tensor, Tensor]:
    """x and y of each pixel's centre, from -1 to 1."""
    line = (torch.arange(INPUT_SIZE, device=device) + 0.5) * 2 / INPUT_SIZE - 1
    return line.view(1, 1, 1, -1), line.view(1, 1, -1, 1)


@cache
def _gaussian_matrix(sigma: float, device: torch.device) -> Tensor:
    line = torch.arange(INPUT_SIZE, device=device)
    return torch.softmax(-0.5 * ((line[:, None] - line) / sigma) ** 2, dim=1).round(decimals=7)


def blur(batch: Tensor, sigma: float) -> Tensor:
    matrix = _gaussian_matrix(sigma, batch.device)
    return matrix @ batch @ matrix.T


def smooth_noise(batch: Tensor, sigma: float) -> Tensor:
    """Noise of unit variance whose grain is about `sigma` pixels."""
    noise = blur(torch.randn_like(batch), sigma)
    return noise / noise.std((2, 3), keepdim=True)
