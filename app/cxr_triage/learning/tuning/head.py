"""The layers that are tuned, and the patches that the frozen rest of the network gives them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track
from torch import Tensor, nn
from torch.nn import functional

from cxr_triage.learning.devices import choose_device
from cxr_triage.learning.model import TriageNet

_PICTURES_AT_ONCE = 8


class Head(nn.Module):
    """The neck's last convolution, which reads each patch of a chest alone, and the stages."""

    gain: Tensor

    def __init__(self, network: TriageNet) -> None:
        super().__init__()
        weight, centre, gain, bias = _find_layers(network)
        self.register_buffer("gain", gain.detach().clone())
        self.weight = nn.Parameter(weight.detach().flatten(1).clone())
        self.bias = nn.Parameter((bias - centre).detach().clone())
        self.stage_weight = nn.Parameter(network.stages.weight.detach().clone())
        self.stage_bias = nn.Parameter(network.stages.bias.detach().clone())

    def respond(self, patches: Tensor) -> Tensor:
        return functional.linear(
            patches.float(), self.weight * self.gain[:, None], self.bias
        ).relu()

    def pool(self, patches: Tensor) -> Tensor:
        """Features, from (chests, patches, channels)."""
        return self.respond(patches).mean(1)

    def judge(self, features: Tensor) -> Tensor:
        return functional.linear(features, self.stage_weight, self.stage_bias)

    @torch.no_grad()
    def pool_all(self, patches: Tensor) -> Tensor:
        return torch.cat([self.pool(some) for some in torch.split(patches, 64)])

    @torch.no_grad()
    def write_to(self, network: TriageNet) -> None:
        weight, centre, _, bias = _find_layers(network)
        weight.copy_(self.weight.view_as(weight))
        bias.copy_(self.bias.to(centre.device) + centre)
        network.stages.weight.copy_(self.stage_weight)
        network.stages.bias.copy_(self.stage_bias)


def _find_layers(network: TriageNet) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The convolution's weight; what its normalisation subtracts and multiplies by; its bias."""
    neck: Any = network.neck
    convolution, norm = neck[-2]
    gain = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    return convolution.weight, norm.running_mean * gain, gain, norm.bias


@torch.no_grad()
def read_patches(network: TriageNet, framed: Sequence[NDArray[np.uint8]]) -> Tensor:
    """(pictures, patches, channels) in half precision, which is as large as the pictures."""
    device, parts = choose_device(), []
    network.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    console = Console(stderr=True)
    starts = range(0, len(framed), _PICTURES_AT_ONCE)
    with network.neck[-2].register_forward_pre_hook(
        lambda _, inputs: parts.append(inputs[0].flatten(2).mT.half())
    ):
        for start in track(
            starts, "Reading patches", console=console, disable=not console.is_terminal
        ):
            pixels = torch.from_numpy(np.stack(framed[start : start + _PICTURES_AT_ONCE]))
            network(pixels.to(device)[:, None] / 255)
    return torch.cat(parts).contiguous()
