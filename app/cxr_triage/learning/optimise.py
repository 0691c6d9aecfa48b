"""The training loop: seeded, resumable, and ending in an average of the late weights."""

import json
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import safetensors.torch
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from cxr_triage.errors import CxrTriageError

CHECKPOINT_SECONDS = 60
HEAD_LEARNING_RATE = 1e-3
_AVERAGE_EVERY = 8


def claim_run_dir(run_dir: Path, run: Mapping[str, object], option: str) -> None:
    """Refuse a folder whose checkpoints are another run's. `option` is what names the folder."""
    claim, text = run_dir / "run.json", json.dumps(run, indent=2)
    if claim.exists() and claim.read_text() != text:
        raise CxrTriageError(
            "other_run",
            f"{run_dir} holds a run with other data or settings (see {claim.name}). Repeat that "
            f"run's command to resume it, or name another {option}.",
        )
    run_dir.mkdir(parents=True, exist_ok=True)
    claim.write_text(text)


def optimise(
    network: torch.nn.Module,
    loss: Callable[[], Tensor],
    *,
    steps: int,
    learning_rate: float,
    seed: int,
    result: Path,
) -> None:
    """Train `network` and write its weights to `result`, going on from a checkpoint beside it."""
    groups = [
        {
            "params": [
                parameter
                for name, parameter in network.named_parameters()
                if (name.startswith("backbone."), parameter.ndim > 1) == (in_backbone, decays)
            ],
            "peak": learning_rate if in_backbone else HEAD_LEARNING_RATE,
            "weight_decay": 0.05 if decays else 0,
        }
        for in_backbone in (True, False)
        for decays in (True, False)
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    # The average spans about the last tenth of the run.
    decay = max(0.0, 1 - 10 * _AVERAGE_EVERY / steps)
    blend = get_ema_multi_avg_fn(decay)  # type: ignore[no-untyped-call]
    average = AveragedModel(network, multi_avg_fn=blend, use_buffers=True)
    parts: dict[str, torch.nn.Module | torch.optim.Optimizer] = {
        "network": network,
        "average": average,
        "optimiser": optimiser,
    }

    checkpoint, done = result.with_suffix(".checkpoint"), 0
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        done = state["step"]
        for name, part in parts.items():
            part.load_state_dict(state[name])

    network.train()
    saved_at = time.monotonic()
    remaining = range(done + 1, steps + 1)
    title = f"Training the {result.stem}"
    for step in track(remaining, title, total=steps, completed=done, console=Console(stderr=True)):
        # A seed for each step makes a resumed run the same as an unbroken one.
        torch.manual_seed(seed * 1_000_003 + step)
        schedule = min(step / (0.05 * steps), (1 + math.cos(math.pi * (step - 1) / steps)) / 2)
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * schedule
        optimiser.zero_grad()
        torch.autograd.backward(loss())
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        if (steps - step) % _AVERAGE_EVERY == 0:
            average.update_parameters(network)
        if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            draft = checkpoint.with_suffix(".draft")
            torch.save({"step": step} | {k: part.state_dict() for k, part in parts.items()}, draft)
            draft.replace(checkpoint)
            saved_at = time.monotonic()

    weights = average.module.state_dict()
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise CxrTriageError("training_diverged", f"The {result.stem}'s weights are not finite.")
    # Half precision for the large tensors keeps a bundle small; its ONNX is made from these values.
    compact = {k: (v.half() if v.ndim > 1 else v).contiguous() for k, v in weights.items()}
    draft = result.with_suffix(".draft")
    safetensors.torch.save_file(compact, draft)
    draft.replace(result)
    checkpoint.unlink(missing_ok=True)
