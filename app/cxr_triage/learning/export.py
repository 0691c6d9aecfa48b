"""From torch weights to the ONNX network that is served."""

import logging
import warnings

import torch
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
