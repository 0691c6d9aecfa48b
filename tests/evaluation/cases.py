"""Judged pictures with known answers."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np

from cxr_triage.evaluation.judging import Judged
from cxr_triage.evaluation.manifest import Row
from cxr_triage.triage import CLASSES
from tests.doubles import NARROW_MARGIN, NOT_A_CHEST, assessment

_numbers = itertools.count()


def decision(leaning, confidence=0.9, *, predicted=True, margin=0.5):
    """`leaning` None is a picture that a gate turned away."""
    if leaning is None:
        return assessment(None, NOT_A_CHEST).decision
    scripted = assessment(leaning) if predicted else assessment(leaning, NARROW_MARGIN)
    chances = {label: confidence if label == leaning else (1 - confidence) / 2 for label in CLASSES}
    return replace(scripted.decision, confidence=confidence, probabilities=chances, margin=margin)


def judged(label, leaning, confidence=0.9, *, predicted=True, margin=0.5, features=(0, 0), **facts):
    return Judged(
        Row(Path(f"{next(_numbers)}.png"), label, **facts),
        decision(leaning, confidence, predicted=predicted, margin=margin),
        np.array(features, np.float32) if leaning else None,
    )


def counted(share):
    return share.count, share.total
