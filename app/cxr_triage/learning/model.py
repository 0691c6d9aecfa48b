"""The network: a timm backbone with heads for the disease, the lungs and the kind of picture."""

import logging
from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from cxr_triage.triage.network import PICTURE_KINDS, STAGES
from cxr_triage.triage.preprocessing import INPUT_SIZE

# The backbone's classifier is left out on purpose. timm's other warnings matter.
logging.getLogger("timm.models._builder").addFilter(
    lambda record: not record.getMessage().startswith("Unexpected keys")
)

FEATURES = 256
PICTURE_FEATURES = 128
# Without this low-pass, in pixels, a network tells sharp sources from soft ones.
LOW_PASS_SIGMA = 0.7


class Outputs(NamedTuple):
    """In the order of `triage.network.OUTPUT_NAMES`."""

    features: Tensor
    stage_logits: Tensor
    picture_features: Tensor
    picture_logits: Tensor
    activations: Tensor
    # Two channels: the lungs, and where an opacity was pasted in training.
    lung_logits: Tensor


class Standardise(nn.Module):
    kernel: Tensor

    def __init__(self) -> None:
        super().__init__()
        taps = torch.exp(-0.5 * (torch.arange(-2.0, 3.0) / LOW_PASS_SIGMA) ** 2)
        kernel = torch.outer(taps, taps)
        self.register_buffer("kernel", (kernel / kernel.sum())[None, None], persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        with torch.autocast(pixels.device.type, enabled=False):
            smooth = functional.conv2d(functional.pad(pixels, [2] * 4, "replicate"), self.kernel)
            centred = smooth - smooth.mean((2, 3), keepdim=True)
            return centred * torch.rsqrt(centred.square().mean((2, 3), keepdim=True) + 1e-5)


def _convolve(inputs: int, outputs: int, size: int = 1, groups: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, padding=size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
    )


class TriageNet(nn.Module):
    def __init__(self, backbone: str, *, pretrained: bool) -> None:
        super().__init__()
        self.standardise = Standardise()
        options: dict[str, Any] = {"img_size": INPUT_SIZE} if backbone.startswith("vit") else {}
        encoder: Any = timm.create_model(
            backbone,
            pretrained=pretrained,
            in_chans=1,
            features_only=True,
            out_indices=(-2, -1),
            drop_path_rate=0.1,
            **options,
        )
        self.backbone = encoder
        fine, coarse = encoder.feature_info.channels()
        self.fine, self.coarse = _convolve(fine, 128), _convolve(coarse, 128)
        # The last ReLU keeps the features non-negative, as the chi-square mask needs.
        self.neck = nn.Sequential(
            nn.ReLU(), _convolve(128, 128, 3, groups=128), _convolve(128, FEATURES), nn.ReLU()
        )
        self.stages = nn.Linear(FEATURES, len(STAGES))
        self.lungs = nn.Sequential(nn.ReLU(), nn.Conv2d(128, 2 * 4, 1), nn.PixelShuffle(2))
        self.picture = nn.Sequential(
            nn.Linear(coarse, PICTURE_FEATURES), nn.LayerNorm(PICTURE_FEATURES)
        )
        self.kinds = nn.Sequential(nn.ReLU(), nn.Linear(PICTURE_FEATURES, len(PICTURE_KINDS)))

    def forward(self, pixels: Tensor) -> Outputs:
        """`pixels` are framed pictures from 0 to 1: (pictures, 1, rows, columns)."""
        fine, coarse = self.backbone(self.standardise(pixels))
        merged = self.fine(fine) + functional.interpolate(
            self.coarse(coarse), fine.shape[2:], mode="bilinear"
        )
        activations = self.neck(merged)
        features = activations.mean((2, 3))
        picture_features = self.picture(coarse.mean((2, 3)))
        return Outputs(
            features=features,
            stage_logits=self.stages(features),
            picture_features=picture_features,
            picture_logits=self.kinds(picture_features),
            activations=activations,
            lung_logits=self.lungs(merged),
        )
