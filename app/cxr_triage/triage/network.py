"""The served network, on ONNX Runtime."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

# Read when the runtime is first imported; otherwise it reports usage to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

# The network answers three questions in turn, each given "yes" to the one before.
STAGES = ("abnormal", "opacity", "covid19")
ABNORMAL, OPACITY, COVID19 = range(len(STAGES))
# Each class's linear score in terms of the stage logits, which Grad-CAM++ explains.
CLASS_SCORES = np.array([[-1, 0, 0], [1, 0, -0.5], [1, 0, 0.5]], dtype=np.float32)

PictureKind = Literal[
    "frontal_chest",
    "child",
    "lateral_view",
    "other_body_part",
    "not_a_radiograph",
    "inverted",
    "rotated",
]
PICTURE_KINDS: tuple[PictureKind, ...] = get_args(PictureKind)


@dataclass(frozen=True, slots=True)
class Evidence:
    """What the network reads in some pictures. Each array has one row a picture."""

    features: NDArray[np.float32]
    stage_logits: NDArray[np.float32]
    picture_features: NDArray[np.float32]
    picture_logits: NDArray[np.float32]

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def take(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True, slots=True)
class ForwardPass:
    evidence: Evidence
    # The last map (channels, rows, columns), whose average is the features.
    activations: NDArray[np.float32]
    # Positive where the frame shows lung, on a coarse grid.
    lung_logits: NDArray[np.float32]


INPUT_NAME = "pixels"
OUTPUT_NAMES = [*(field.name for field in fields(Evidence)), "activations", "lung_logits"]


class Network:
    """Always in float32, so that a decision does not depend on the processor. Thread-safe."""

    def __init__(self, onnx_model: bytes | Path, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(onnx_model, options, ["CPUExecutionProvider"])

    def run(self, framed: NDArray[np.uint8]) -> ForwardPass:
        pixels = framed[None, None] * np.float32(1 / 255)
        *evidence, activations, lung_logits = self._session.run(OUTPUT_NAMES, {INPUT_NAME: pixels})
        return ForwardPass(Evidence(*evidence), activations[0], lung_logits[0, 0])
