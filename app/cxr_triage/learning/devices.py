"""Run a network for training as fast as the machine allows."""

import torch
from timm.models._efficientnet_blocks import SqueezeExcite
from torch import Tensor, nn

from cxr_triage.allocator import keep_large_buffers
from cxr_triage.learning.model import Outputs, TriageNet


def choose_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def place[AnyNetwork: nn.Module](network: AnyNetwork, device: torch.device) -> AnyNetwork:
    if device.type == "cpu":
        keep_large_buffers()
        for layer in network.modules():
            if type(layer) is SqueezeExcite:
                layer.__class__ = _ChannelsLastSqueezeExcite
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


class _ChannelsLastSqueezeExcite(SqueezeExcite):
    """The gradient of a mean comes back channels first, and is slow to add to the other."""

    def forward(self, x: Tensor) -> Tensor:
        squeezed = x.sum((2, 3), keepdim=True) / (x.shape[2] * x.shape[3])
        gate: Tensor = self.gate(self.conv_expand(self.act1(self.conv_reduce(squeezed))))
        return x * gate
