"""Train the three networks in turn: one that finds lungs, a teacher, and the one that is served."""

import math
from collections.abc import Callable
from copy import deepcopy
from functools import cache
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from cxr_triage.learning import losses
from cxr_triage.learning.corpus import Corpus
from cxr_triage.learning.devices import place, run
from cxr_triage.learning.model import TriageNet
from cxr_triage.learning.optimise import optimise
from cxr_triage.learning.pretrained import load_encoder
from cxr_triage.learning.recipe import Recipe
from cxr_triage.triage.bundle import WEIGHTS, Bundle, load_bundle
from cxr_triage.triage.network import ABNORMAL
from cxr_triage.triage.preprocessing import INPUT_SIZE

STUDENT = "student.safetensors"
TEACHER = "teacher.safetensors"
# For a batch of 32.
LEARNING_RATE, TRANSFORMER_LEARNING_RATE = 6e-4, 2e-5
# For a network that already reads chests.
ONWARD_RATE_SHARE = 0.6


def load_network(backbone: str, weights: Path) -> TriageNet:
    network = TriageNet(backbone, pretrained=False)
    network.load_state_dict(safetensors.torch.load_file(weights))
    return network.eval()


def start_network(backbone: str, recipe: Recipe) -> TriageNet:
    if recipe.pretrained is None or backbone != recipe.backbone:
        return TriageNet(backbone, pretrained=True)
    network = TriageNet(backbone, pretrained=False)
    load_encoder(network.backbone, Path(recipe.pretrained))
    return network


def train_networks(corpus: Corpus, recipe: Recipe, parent: Bundle | None, run_dir: Path) -> None:
    """Leaves `STUDENT` in `run_dir`. A phase whose weights are already there is not run again."""
    device, size = corpus.chests.device, recipe.batch_size
    # The hub is asked once, so that its outage cannot end a run between two phases.
    untrained = cache(lambda backbone: start_network(backbone, recipe))

    def phase(
        file: str,
        backbone: str,
        steps: int,
        loss: Callable[[TriageNet], Tensor],
        start: Path | None = None,
    ) -> TriageNet:
        if not (run_dir / file).exists():
            torch.manual_seed(recipe.seed)
            network = load_network(backbone, start) if start else deepcopy(untrained(backbone))
            network.backbone.requires_grad_(not (recipe.frozen and file == STUDENT))
            place(network, device)
            rate = TRANSFORMER_LEARNING_RATE if backbone.startswith("vit") else LEARNING_RATE
            optimise(
                network,
                lambda: loss(network),
                steps=steps,
                learning_rate=rate * math.sqrt(size / 32) * (ONWARD_RATE_SHARE if start else 1),
                seed=recipe.seed,
                result=run_dir / file,
            )
        return place(load_network(backbone, run_dir / file), device)

    if corpus.has_lungs.any() and parent is None:
        segmenter = phase(
            "segmenter.safetensors",
            recipe.backbone,
            recipe.lung_steps,
            lambda network: losses.lung_loss(network, corpus, min(size, 64)),
        )
    else:
        known = parent or load_bundle()
        segmenter = place(load_network(known.provenance.backbone, known.folder / WEIGHTS), device)
    _outline_lungs(segmenter, corpus)

    teacher, start = None, parent.folder / WEIGHTS if parent else None
    if recipe.teacher_steps:
        teacher = phase(
            TEACHER,
            recipe.teacher,
            recipe.teacher_steps,
            lambda network: losses.teacher_loss(network, corpus, size),
        )
        _find_canvases(teacher, corpus)
        if start is None and recipe.teacher == recipe.backbone and not recipe.frozen:
            start = run_dir / TEACHER
    phase(
        STUDENT,
        recipe.backbone,
        recipe.steps,
        lambda network: losses.student_loss(network, teacher, corpus, size),
        start,
    )


@torch.no_grad()
def _outline_lungs(segmenter: TriageNet, corpus: Corpus) -> None:
    """Give every chest a mask from one network, so that its style cannot tell the source."""
    for chests, lungs in zip(
        *(torch.split(t, 64) for t in (corpus.chests, corpus.lungs)), strict=True
    ):
        logits = run(segmenter, chests / 255).lung_logits[:, :1]
        lungs[:] = functional.interpolate(logits, INPUT_SIZE, mode="bilinear").sigmoid() * 255


@torch.no_grad()
def _find_canvases(teacher: TriageNet, corpus: Corpus) -> None:
    """Paint as often into the clear-looking chests of the other sources, whatever their label.

    These are nearly the only chests from COVID-19 collections that show some other disease.
    """
    logits = [run(teacher, chests / 255).stage_logits for chests in torch.split(corpus.chests, 64)]
    foreign = corpus.weights[:, ABNORMAL] == 0
    canvases = foreign & (torch.cat(logits)[:, ABNORMAL] < 0)
    corpus.canvas_odds[canvases] = corpus.canvas_odds.sum() / canvases.sum().clamp(min=100)
