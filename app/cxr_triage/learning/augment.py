"""Vary all that differs between hospitals: framing, processing, and marks on the image."""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from cxr_triage.learning.fields import blur, chance, coordinates, uniform
from cxr_triage.triage.preprocessing import INPUT_SIZE


def reframe(pixels: Tensor, masks: Tensor, zoom: float = 1) -> tuple[Tensor, Tensor]:
    """Crop anywhere from the lungs' edge to beyond the picture's; turn a little; flip.

    The first channel of `masks` is the lungs. `zoom` 0 keeps the crop at the picture's edge.
    """
    x, _ = coordinates(pixels.device)
    line, inside = x.flatten(), masks[:, 0] > 0.5
    tightness = zoom * uniform(pixels, 0, 1.5).clamp(max=1)
    centres, halves = [], []
    for covered in (inside.any(1), inside.any(2)):
        first = torch.where(covered, line, -0.4).amin(1).view(-1, 1, 1, 1)
        last = torch.where(covered, line, 0.4).amax(1).view(-1, 1, 1, 1)
        low = torch.lerp(uniform(pixels, -1.1, -0.94), first, tightness * uniform(pixels, 0, 1))
        high = torch.lerp(uniform(pixels, 0.94, 1.1), last, tightness * uniform(pixels, 0, 1))
        centres.append((low + high) / 2)
        halves.append((high - low) / 2)

    widen = torch.where(chance(pixels, 0.1), uniform(pixels, 1, 1.3), 1)
    width = halves[0] * widen * torch.where(chance(pixels, 0.5), -1, 1)
    height = halves[1] * widen
    angle = uniform(pixels, -0.2, 0.2) * uniform(pixels, 0, 1)
    cos, sin = angle.cos(), angle.sin()
    affine = [width * cos, -height * sin, centres[0], width * sin, height * cos, centres[1]]
    grid = functional.affine_grid(
        torch.cat(affine, dim=1).view(-1, 2, 3), list(pixels.shape), align_corners=False
    )
    moved = functional.grid_sample(pixels, grid, "bicubic", "border", align_corners=False)
    outside = (grid.abs().amax(-1)[:, None] > 1) & chance(pixels, 0.6)
    fill = uniform(pixels, 0, 1) * chance(pixels, 0.3)
    return (
        torch.where(outside, fill, moved.clamp(0, 1)),
        functional.grid_sample(masks, grid, align_corners=False),
    )


def reprocess(pixels: Tensor) -> Tensor:
    """Render each picture as another detector, post-processing and export might."""
    pixels = pixels.clone()
    for share, change in (
        (0.8, _rebalance_detail),
        (0.25, _equalise_locally),
        (0.3, _borrow_histogram),
        (0.8, _bend_tones),
        (0.4, _add_grain),
        (0.25, _compress),
    ):
        chosen = torch.randperm(len(pixels), device=pixels.device)[: math.ceil(share * len(pixels))]
        pixels[chosen] = change(pixels[chosen])
    return pixels.clamp_(0, 1)


def mark(pixels: Tensor, marks: Tensor) -> Tensor:
    """Burn in text, arrows and leads from a bank of them, and cover an edge now and then."""
    for probability in (0.6, 0.3):
        drawn = marks[torch.randint(len(marks), (len(pixels),), device=pixels.device)] / 255
        ink = torch.where(chance(pixels, 0.8), uniform(pixels, 0.7, 1), uniform(pixels, 0, 0.2))
        pixels = torch.lerp(pixels, ink, drawn * chance(pixels, probability))
    x, y = coordinates(pixels.device)
    edge = (x < uniform(pixels, -1.1, -0.85)) | (x > uniform(pixels, 0.85, 1.1))
    edge = edge | (y < uniform(pixels, -1.1, -0.9)) | (y > uniform(pixels, 0.8, 1.1))
    shade = torch.where(chance(pixels, 0.6), 0, uniform(pixels, 0, 1))
    return torch.where(edge & chance(pixels, 0.2), shade, pixels)


def _rebalance_detail(pixels: Tensor) -> Tensor:
    """A gain for each band of spatial frequency, as in multiscale contrast enhancement."""
    overall = uniform(pixels, -0.3, 0.6)
    result, finer = torch.zeros_like(pixels), pixels
    for sigma, spread in ((0.8, 0.9), (2.0, 0.4), (5.0, 0.25), (14.0, 0.2)):
        coarser = blur(pixels, sigma)
        result += (finer - coarser) * torch.exp(overall + uniform(pixels, -spread, spread))
        finer = coarser
    return (result + finer).clamp(0, 1)


def _equalise_locally(pixels: Tensor) -> Tensor:
    """The effect of CLAHE: even contrast everywhere, and less of the large-scale range."""
    detail = pixels - blur(pixels, 14.0)
    contrast = blur(detail.square(), 14.0).sqrt() + 0.03
    equalised = 0.5 + 0.16 * detail / contrast + 0.3 * (pixels - 0.5)
    return torch.lerp(pixels, equalised, uniform(pixels, 0.1, 0.7)).clamp(0, 1)


def _borrow_histogram(pixels: Tensor) -> Tensor:
    """Move each picture's grey levels towards those of its neighbour in the batch."""
    levels = pixels[:, 0, ::4, ::4].flatten(1).sort().values
    greys = torch.linspace(0, 1, 1024, device=pixels.device).repeat(len(pixels), 1)
    ranks = torch.searchsorted(levels, greys).clamp(max=levels.shape[1] - 1)
    curves = levels.roll(1, 0).gather(1, ranks)
    borrowed = curves.gather(1, (pixels.flatten(1) * 1023).long()).view_as(pixels)
    return torch.lerp(pixels, borrowed, uniform(pixels, 0.2, 0.8))


def _bend_tones(pixels: Tensor) -> Tensor:
    x, y = coordinates(pixels.device)
    pixels = pixels.clamp(0, 1) ** torch.exp(uniform(pixels, -0.45, 0.45))
    # Each term's slope stays above -1, so the curve keeps rising.
    for waves, depth in ((2, 0.55), (3, 0.3)):
        bend = torch.sin(waves * math.pi * pixels) / (waves * math.pi)
        pixels = pixels + bend * uniform(pixels, -depth, depth)
    pixels = pixels + x * uniform(pixels, -0.05, 0.05) + y * uniform(pixels, -0.06, 0.06)
    low, high = uniform(pixels, -0.2, 0.1), uniform(pixels, 0.85, 1.2)
    return ((pixels - low) / (high - low)).clamp(0, 1)


def _add_grain(pixels: Tensor) -> Tensor:
    noise = torch.randn_like(pixels)
    grain = torch.lerp(noise, 3 * blur(noise, 0.8), uniform(pixels, 0, 1))
    return pixels + grain * uniform(pixels, 0, 0.025)


@cache
def _block_dct(device: torch.device) -> tuple[Tensor, Tensor]:
    """JPEG's 8 x 8 transform as one matrix, and steps that grow with frequency."""
    index = torch.arange(8.0, device=device)
    block = torch.cos(math.pi * index[:, None] * (2 * index + 1) / 16)
    block = functional.normalize(block, dim=1)
    frequency = index.repeat(INPUT_SIZE // 8)
    steps = (10 + 7 * (frequency[:, None] + frequency)) / 255
    return torch.kron(torch.eye(INPUT_SIZE // 8, device=device), block), steps


def _compress(pixels: Tensor) -> Tensor:
    transform, steps = _block_dct(pixels.device)
    steps = steps * uniform(pixels, 0.1, 1)
    return transform.T @ ((transform @ pixels @ transform.T / steps).round() * steps) @ transform
