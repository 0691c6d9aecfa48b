"""The training pictures in memory, with what each may teach and how often it is drawn."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cxr_triage.evaluation.manifest import Row
from cxr_triage.learning.drawings import draw_marks, draw_non_radiograph
from cxr_triage.triage.network import COVID19, PICTURE_KINDS, STAGES, PictureKind

# Each label's answer at each stage; None where the question does not arise.
_ANSWERS: dict[str, tuple[int | None, ...]] = {
    "normal": (0, None, None),
    "other": (1, 0, 0),
    "pneumonia": (1, 1, 0),
    "covid19": (1, 1, 1),
}
_KINDS: dict[str, PictureKind] = {
    "child": "child",
    "lateral": "lateral_view",
    "limb": "other_body_part",
    "dental": "other_body_part",
    "pelvis": "other_body_part",
    "ct": "not_a_radiograph",
    "photograph": "not_a_radiograph",
}
# A source whose rarer answer is below this share would teach its own look, not the disease.
MIN_MINORITY_SHARE = 0.1
NOISY_WEIGHT, NOISY_SMOOTHING = 0.5, 0.1
DRAWINGS = 1000


@dataclass(frozen=True)
class Example:
    row: Row
    framed: NDArray[np.uint8]
    lungs: NDArray[np.uint8] | None = None


@dataclass
class Corpus:
    """Pictures and masks are (pictures, 1, rows, columns) of bytes."""

    chests: Tensor
    lungs: Tensor
    has_lungs: Tensor
    # (chests, stages): the answer, and its weight in the loss.
    targets: Tensor
    weights: Tensor
    # The odds of being drawn to have an opacity painted in; 0 unless the lungs are clear.
    canvas_odds: Tensor
    chest_odds: Tensor
    wrong_pictures: Tensor
    wrong_kinds: Tensor
    wrong_odds: Tensor
    marks: Tensor


def build_corpus(
    examples: Sequence[Example], noisy_sources: Collection[str], seed: int, device: torch.device
) -> Corpus:
    chests = [example for example in examples if example.row.label in _ANSWERS]
    wrong = [example for example in examples if example.row.label in _KINDS]
    rows = [example.row for example in chests]
    targets, weights = stage_targets(rows, noisy_sources)
    trust = np.array([NOISY_WEIGHT if row.source in noisy_sources else 1 for row in rows])
    odds = trust * _balance([(row.source, row.label) for row in rows], 0.5)

    rng = np.random.default_rng(seed)
    count = min(DRAWINGS, len(chests))
    drawn = [draw_non_radiograph(rng) for _ in range(count)]
    kinds = [_KINDS[example.row.label] for example in wrong] + ["not_a_radiograph"] * count
    groups = [(example.row.source, example.row.label) for example in wrong] + [("", "")] * count
    blank = np.zeros_like(chests[0].framed)

    def tensor(values: object) -> Tensor:
        return torch.from_numpy(np.asarray(values)).to(device)

    return Corpus(
        chests=tensor([example.framed for example in chests])[:, None],
        lungs=tensor([blank if e.lungs is None else e.lungs for e in chests])[:, None],
        has_lungs=tensor([example.lungs is not None for example in chests]),
        targets=tensor(targets),
        weights=tensor(weights),
        canvas_odds=tensor(odds * [row.label == "normal" for row in rows]),
        chest_odds=tensor(odds),
        wrong_pictures=tensor([example.framed for example in wrong] + drawn)[:, None],
        wrong_kinds=tensor([PICTURE_KINDS.index(kind) for kind in kinds]),
        wrong_odds=tensor(_balance(groups, 0.75)),
        marks=tensor([draw_marks(rng) for _ in range(count)])[:, None],
    )


def stage_targets(
    rows: Sequence[Row], noisy_sources: Collection[str]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """A source teaches a stage only if it has a fair share of both answers.

    Where no source does, all teach it. All teach the COVID-19 stage too, since collections
    that hold COVID-19 hold little else.
    """
    answers = np.array([_ANSWERS[row.label] for row in rows], dtype=np.float32)
    asked = ~np.isnan(answers)
    sources = np.array([row.source for row in rows])
    weights = asked.astype(np.float32)
    for stage in set(range(len(STAGES))) - {COVID19}:
        teaches = np.zeros(len(rows), bool)
        for source in set(sources[asked[:, stage]]):
            share = np.nanmean(answers[sources == source, stage])
            teaches[sources == source] = min(share, 1 - share) >= MIN_MINORITY_SHARE
        if teaches.any():
            weights[:, stage] *= teaches

    targets = np.nan_to_num(answers)
    noisy = np.isin(sources, list(noisy_sources))
    targets[noisy, :COVID19] = targets[noisy, :COVID19].clip(NOISY_SMOOTHING, 1 - NOISY_SMOOTHING)
    return targets, weights


def _balance(groups: Sequence[tuple[str, str]], strength: float) -> NDArray[np.float64]:
    """Odds of being drawn that lift small groups: 0 is by size, 1 is all groups alike."""
    sizes = Counter(groups)
    return np.array([sizes[group] ** -strength for group in groups])
