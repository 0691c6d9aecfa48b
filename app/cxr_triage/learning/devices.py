"""Run a network for training as fast as the machine allows."""

from typing import TypeVar

import torch
from torch import Tensor, nn

from cxr_triage.learning.model import Outputs, TriageNet

AnyNetwork = TypeVar("AnyNetwork", bound=nn.Module)


def choose_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def place(network: AnyNetwork, device: torch.device) -> AnyNetwork:
    if device.type == "cpu":
        for layer in network.modules():
            if type(layer) is not nn.Conv2d or layer.groups == 1:
                continue
            if (layer.kernel_size, layer.stride) != ((3, 3), (1, 1)):
                layer.__class__ = _Float32Conv2d
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def mixed_precision(pixels: Tensor) -> torch.autocast:
    quick = pixels.is_cuda or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(pixels.device.type, torch.bfloat16, enabled=quick)


def run(network: TriageNet, pixels: Tensor) -> Outputs:
    with mixed_precision(pixels):
        return Outputs(*(output.float() for output in network(pixels)))


class _Float32Conv2d(nn.Conv2d):
    """For shapes whose bfloat16 gradient has no fast kernel on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float()).to(input.dtype)
