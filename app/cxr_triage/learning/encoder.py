"""The network without its heads: what `pretrain` trains, and what `denoise` can look through."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track
from torch import Tensor, nn
from torch.nn import functional

from cxr_triage.learning.devices import mixed_precision
from cxr_triage.learning.model import TriageNet

# The middle map is kept on a grid of this side: where a shadow lies says much about it.
GRID = 7
Frames = Sequence[NDArray[np.uint8]]


class Encoder(nn.Module):
    """Its weights have the names that they have in a `TriageNet`."""

    def __init__(self, backbone: str, *, pretrained: bool) -> None:
        super().__init__()
        whole = TriageNet(backbone, pretrained=pretrained)
        self.standardise, self.backbone = whole.standardise, whole.backbone
        self.channels: int = self.backbone.feature_info.channels()[-1]

    def encode(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The middle map and the last."""
        with mixed_precision(pixels):
            middle, last = self.backbone(self.standardise(pixels))
        return middle.float(), last.float()

    @torch.inference_mode()
    def map_frames(self, frames: Frames) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Both maps of a few framed pictures, the middle one on its grid."""
        pixels = torch.from_numpy(np.stack(frames)).to(next(self.parameters()).device)
        middle, last = self.eval().encode(pixels[:, None] / 255)
        return functional.adaptive_avg_pool2d(middle, GRID).cpu().numpy(), last.cpu().numpy()

    def describe(self, frames: Frames) -> list[NDArray[np.float32]]:
        """Two blocks of features, a row a picture: the last map's average, and the middle map."""
        size = 128 if next(self.parameters()).is_cuda else 8
        console, pooled, spatial = Console(stderr=True), [], []
        starts = range(0, len(frames), size)
        for start in track(starts, "Encoding", console=console, disable=not console.is_terminal):
            middle, last = self.map_frames(frames[start : start + size])
            pooled.append(last.mean(axis=(2, 3)))
            spatial.append(middle.reshape(len(middle), -1))
        return [np.concatenate(pooled), np.concatenate(spatial)]
