"""Put a tuned head into its parent's ONNX, so that all else in it stays the same to the bit."""

import onnx

from cxr_triage.learning.tuning.head import Head


def graft_head(network: bytes, head: Head) -> bytes:
    model = onnx.load_model_from_string(network)
    makers = {output: node for node in model.graph.node for output in node.output}
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    # The exporter has folded the normalisation into the convolution before the last ReLU.
    convolution, stages = makers[makers["activations"].input[0]], makers["stage_logits"]
    names = [*convolution.input[1:], *stages.input[1:]]
    values = (head.weight * head.gain[:, None], head.bias, head.stage_weight, head.stage_bias)
    for name, value in zip(names, values, strict=True):
        array = value.detach().cpu().numpy().reshape(tensors[name].dims)
        tensors[name].CopyFrom(onnx.numpy_helper.from_array(array, name))
    return bytes(model.SerializeToString())
