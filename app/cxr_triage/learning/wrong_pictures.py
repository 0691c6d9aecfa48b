"""Pictures that the gate must turn away, made from chests and from each other."""

import torch
from torch import Tensor
from torch.nn import functional

from cxr_triage.learning.fields import chance, coordinates, smooth_noise, sometimes, uniform
from cxr_triage.triage.network import PICTURE_KINDS, PictureKind


def spoil_chests(chests: Tensor, lungs: Tensor) -> tuple[Tensor, Tensor]:
    """Each chest inverted, rotated, cut down to a part, or scrambled; and its new kind."""
    x, y = coordinates(chests.device)
    # A square off the centre: a shoulder, the spine, the upper abdomen, part of one lung.
    half = uniform(chests, 0.2, 0.45)
    centre_y = sometimes(0.5, 1 - half, uniform(chests, -1, 1) * (1 - half))
    centre_x = uniform(chests, -1, 1) * (1 - half)
    part = _sample(chests, centre_x + x * half, centre_y + y * half)
    below_lungs = torch.where(lungs > 0.5, y, 0).amax((2, 3), keepdim=True).clamp(0.3, 0.7) - 0.25
    abdomen = _sample(chests, x, below_lungs + (y + 1) / 2 * (1 - below_lungs))
    ripples = smooth_noise(chests, 14.0), smooth_noise(chests, 14.0)

    spoilt: list[tuple[PictureKind, Tensor]] = [
        ("inverted", 1 - chests),
        ("rotated", _turn(chests)),
        ("other_body_part", sometimes(0.3, abdomen, part)),
        ("not_a_radiograph", _sample(chests, x + 0.5 * ripples[0], y + 0.5 * ripples[1])),
    ]
    pictures, kinds = chests, torch.zeros(len(chests), dtype=torch.long, device=chests.device)
    choice = torch.randint(len(spoilt), kinds.shape, device=chests.device)
    for index, (kind, candidates) in enumerate(spoilt):
        pictures = torch.where((choice == index).view(-1, 1, 1, 1), candidates, pictures)
        kinds = torch.where(choice == index, PICTURE_KINDS.index(kind), kinds)
    return pictures, kinds


def vary_wrong_pictures(pictures: Tensor, kinds: Tensor) -> Tensor:
    """A limb or a photograph is the same kind of picture turned, inverted or seen closer."""
    x, y = coordinates(pictures.device)
    half = uniform(pictures, 0.4, 1)
    shift_x, shift_y = (uniform(pictures, -1, 1) * (1 - half) for _ in range(2))
    varied = sometimes(0.5, _sample(pictures, shift_x + x * half, shift_y + y * half), pictures)
    varied = sometimes(0.5, _turn(varied), varied)
    varied = sometimes(0.2, 1 - varied, varied)
    is_a_chest = kinds.view(-1, 1, 1, 1) <= PICTURE_KINDS.index("lateral_view")
    return torch.where(is_a_chest, pictures, varied)


def _turn(pictures: Tensor) -> Tensor:
    sideways = torch.where(chance(pictures, 0.5), pictures.mT.flip(2), pictures.mT.flip(3))
    return sometimes(0.33, pictures.flip(2, 3), sideways)


def _sample(pictures: Tensor, x: Tensor, y: Tensor) -> Tensor:
    grid = torch.stack([x.expand_as(pictures)[:, 0], y.expand_as(pictures)[:, 0]], dim=-1)
    return functional.grid_sample(pictures, grid, padding_mode="reflection", align_corners=False)
