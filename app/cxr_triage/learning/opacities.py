"""Small and upper-lobe disease, which public collections lack, painted into normal lungs."""

import torch
from torch import Tensor
from torch.nn import functional

from cxr_triage.learning.fields import chance, coordinates, smooth_noise, sometimes, uniform
from cxr_triage.triage.preprocessing import INPUT_SIZE

_GRID = 28
_PIXEL = 2 / INPUT_SIZE


def paint_opacities(pixels: Tensor, lungs: Tensor) -> tuple[Tensor, Tensor]:
    """Give each chest a nodule, a cavity, or patchy or fibrous shadowing. Also returns where."""
    x, y = coordinates(pixels.device)
    ragged_x = x + smooth_noise(pixels, 5.0) * 2.5 * _PIXEL
    ragged_y = y + smooth_noise(pixels, 5.0) * 2.5 * _PIXEL
    grain = torch.lerp(smooth_noise(pixels, 1.1), smooth_noise(pixels, 2.5), uniform(pixels, 0, 1))
    patches = torch.sigmoid(2.5 * grain + smooth_noise(pixels, 5.0))
    strands = torch.exp(-(smooth_noise(pixels, 4.0) ** 2) / 0.12)
    texture = torch.lerp(patches, strands, uniform(pixels, 0, 0.6))
    texture = torch.lerp(texture, torch.ones_like(texture), uniform(pixels, 0.1, 0.6))

    density = torch.zeros_like(pixels)
    for probability in (1.0, 0.4):
        centre_x, centre_y = _pick_sites(lungs)
        stretch = torch.exp(uniform(pixels, -0.3, 0.3))
        reach = (
            torch.hypot((ragged_x - centre_x) * stretch, (ragged_y - centre_y) / stretch) / _PIXEL
        )
        radius = uniform(pixels, 4, 12)
        nodule = (1 - (reach / radius) ** 2).clamp(min=0).sqrt() * (0.6 + 0.3 * texture)
        cavity = torch.exp(-(((reach - radius - 3) / 2) ** 2)) * texture
        shadow = torch.exp(-((reach / uniform(pixels, 11, 32)) ** 2.5)) * texture
        lesion = sometimes(0.25, nodule, sometimes(0.15, 0.6 * (shadow + cavity), shadow))
        density = torch.maximum(density, lesion * chance(pixels, probability))

    density = density * lungs
    soft_tissue = pixels.mean((2, 3), keepdim=True) + pixels.std((2, 3), keepdim=True)
    brightening = (soft_tissue - pixels).clamp(min=0.05) * uniform(pixels, 0.3, 0.8)
    return (pixels + density * brightening).clamp(0, 1), (3 * density).clamp(max=1)


def _pick_sites(lungs: Tensor) -> tuple[Tensor, Tensor]:
    """A point well inside the lungs, most often near the apex."""
    coarse = functional.adaptive_avg_pool2d(lungs, _GRID)
    row_areas = coarse.sum(3, keepdim=True)
    depth = row_areas.cumsum(2) / row_areas.sum(2, keepdim=True).clamp(min=1e-6)
    odds = (coarse**4 * torch.exp(-3.5 * depth)).flatten(1) + 1e-9
    cell = (odds / torch.empty_like(odds).exponential_()).argmax(1).view(-1, 1, 1, 1)
    return (cell % _GRID + 0.5) * 2 / _GRID - 1, (cell // _GRID + 0.5) * 2 / _GRID - 1
