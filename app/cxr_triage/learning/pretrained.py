"""The file in which `pretrain` leaves a backbone's weights, and from which `train` takes them."""

from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import nn

from cxr_triage.errors import CxrTriageError

ENCODER = "encoder.safetensors"


def save_encoder(weights: nn.Module, backbone: str, file: Path) -> None:
    state = {name: tensor.cpu().contiguous() for name, tensor in weights.state_dict().items()}
    draft = file.with_suffix(".draft")
    safetensors.torch.save_file(state, draft, {"backbone": backbone})
    draft.replace(file)


def name_backbone(folder: Path) -> str:
    try:
        with safe_open(folder / ENCODER, "pt") as file:
            return str((file.metadata() or {})["backbone"])
    except OSError, KeyError, SafetensorError:
        message = f"{folder} holds no readable {ENCODER}. Name the --out of a finished `pretrain`."
        raise CxrTriageError("encoder_not_found", message) from None


def load_encoder(weights: nn.Module, folder: Path) -> None:
    weights.load_state_dict(safetensors.torch.load_file(folder / ENCODER))
