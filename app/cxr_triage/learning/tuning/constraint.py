"""Kollias's constraint: the answers on the centroid images stay right, by gradient projection.

The published form holds each answer equal to its label. Here it may grow surer, and no less sure.
"""

import torch
from torch import Tensor

from cxr_triage.learning.tuning.head import Head
from cxr_triage.learning.tuning.memory import Memory

# For each of `CLASSES`, the way that each stage must not move; 0 where its question does not arise.
_WRONG_WAYS = ((1, 0, 0), (-1, -1, 1), (-1, -1, -1))
# In logits.
TOLERANCE = 0.05


def measure_slips(head: Head, memory: Memory) -> Tensor:
    """How far each answer on each centroid image has moved the wrong way."""
    rows = memory.is_centroid
    moves = head.judge(memory.recall(head, rows)) - memory.logits[rows]
    return (moves * moves.new_tensor(_WRONG_WAYS)[memory.labels[rows]]).relu()


def project(head: Head, memory: Memory, rounds: int) -> None:
    """Each round makes the least change of weights that undoes the slips' sum, to first order."""
    parameters = list(head.parameters())
    for _ in range(rounds):
        slips = measure_slips(head, memory)
        if not (slips > TOLERANCE).any():
            return
        total = slips.norm()
        slopes = torch.autograd.grad(total, parameters)
        with torch.no_grad():
            length = total / torch.nn.utils.get_total_norm(slopes).square()
            for parameter, slope in zip(parameters, slopes, strict=True):
                parameter.sub_(length * slope)
