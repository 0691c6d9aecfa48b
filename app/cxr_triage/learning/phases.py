"""Train the three networks in turn: one that finds lungs, a teacher, and the one that is served."""

from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from cxr_triage.learning import losses
from cxr_triage.learning.corpus import Corpus
from cxr_triage.learning.model import TriageNet
from cxr_triage.learning.optimise import optimise
from cxr_triage.learning.recipe import Recipe
from cxr_triage.triage.bundle import WEIGHTS, Bundle, load_bundle
from cxr_triage.triage.preprocessing import INPUT_SIZE

STUDENT = "student.safetensors"
LEARNING_RATE = 1e-3
# Transformers, and networks that already read chests, lose what they know at a higher rate.
GENTLE_LEARNING_RATE = 4e-5


def load_network(backbone: str, weights: Path) -> TriageNet:
    network = TriageNet(backbone, pretrained=False)
    network.load_state_dict(safetensors.torch.load_file(weights))
    return network.eval()


def train_networks(corpus: Corpus, recipe: Recipe, parent: Bundle | None, run_dir: Path) -> None:
    """Leaves `STUDENT` in `run_dir`. A phase whose weights are already there is not run again."""
    device, size = corpus.chests.device, recipe.batch_size

    def place(network: TriageNet) -> TriageNet:
        return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]

    def phase(
        file: str,
        backbone: str,
        steps: int,
        loss: Callable[[TriageNet], Tensor],
        start: Bundle | None = None,
    ) -> TriageNet:
        if not (run_dir / file).exists():
            torch.manual_seed(recipe.seed)
            network = place(
                load_network(backbone, start.folder / WEIGHTS)
                if start
                else TriageNet(backbone, pretrained=True)
            )
            gentle = start or backbone.startswith("vit")
            optimise(
                network,
                lambda: loss(network),
                steps=steps,
                learning_rate=GENTLE_LEARNING_RATE if gentle else LEARNING_RATE,
                seed=recipe.seed,
                result=run_dir / file,
            )
        return place(load_network(backbone, run_dir / file))

    if corpus.has_lungs.any() and parent is None:
        segmenter = phase(
            "segmenter.safetensors",
            recipe.backbone,
            recipe.lung_steps,
            lambda network: losses.lung_loss(network, corpus, min(size, 64)),
        )
    else:
        known = parent or load_bundle()
        segmenter = place(load_network(known.provenance.backbone, known.folder / WEIGHTS))
    _outline_lungs(segmenter, corpus)

    teacher = None
    if recipe.teacher_steps:
        teacher = phase(
            "teacher.safetensors",
            recipe.teacher,
            recipe.teacher_steps,
            lambda network: losses.teacher_loss(network, corpus, size // 2),
        )
    phase(
        STUDENT,
        recipe.backbone,
        recipe.steps,
        lambda network: losses.student_loss(network, teacher, corpus, size),
        start=parent,
    )


@torch.no_grad()
def _outline_lungs(segmenter: TriageNet, corpus: Corpus) -> None:
    """Give every chest a mask from one network, so that its style cannot tell the source."""
    for chests, lungs in zip(corpus.chests.split(64), corpus.lungs.split(64), strict=True):
        logits = losses.run(segmenter, chests / 255).lung_logits[:, :1]
        lungs[:] = functional.interpolate(logits, INPUT_SIZE, mode="bilinear").sigmoid() * 255
