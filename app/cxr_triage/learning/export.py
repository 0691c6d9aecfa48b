"""From torch weights to the files of a bundle."""

import logging
import warnings
from dataclasses import dataclass

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cxr_triage.learning.model import TriageNet
from cxr_triage.triage.network import INPUT_NAME, OUTPUT_NAMES
from cxr_triage.triage.preprocessing import INPUT_SIZE


class _Served(nn.Module):
    def __init__(self, network: TriageNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.network(pixels))


@dataclass(frozen=True)
class Exported:
    onnx: bytes
    weights: bytes
    stage_weights: NDArray[np.float32]


def export_network(network: TriageNet, backbone: str) -> Exported:
    """The ONNX is made from the weights as they are stored: the large ones in half precision."""
    stored = compact_weights(network)
    rounded = TriageNet(backbone, pretrained=False)
    rounded.load_state_dict(stored)
    return Exported(
        export_onnx(rounded), safetensors.torch.save(stored), rounded.stages.weight.detach().numpy()
    )


def compact_weights(network: TriageNet) -> dict[str, Tensor]:
    state = network.state_dict()
    return {k: (v.half() if v.ndim > 1 else v).cpu().contiguous() for k, v in state.items()}


def export_onnx(network: TriageNet) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            _Served(network).cpu().eval(),
            (torch.zeros(1, 1, INPUT_SIZE, INPUT_SIZE),),
            input_names=[INPUT_NAME],
            output_names=OUTPUT_NAMES,
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    # The exporter notes each node's Python stack, with the paths of the training machine.
    for node in program.model.graph:
        node.metadata_props.clear()
    program.model.graph.metadata_props.clear()
    return bytes(program.model_proto.SerializeToString())
