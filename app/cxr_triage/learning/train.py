"""From a manifest to a finished bundle."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np

from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.fitting.thresholds import (
    Goal,
    require_enough,
)
from cxr_triage.evaluation.manifest import Row
from cxr_triage.evaluation.reading import map_for_fitting
from cxr_triage.imaging import ImageError, Radiograph
from cxr_triage.learning.corpus import Example, build_corpus
from cxr_triage.learning.devices import choose_device
from cxr_triage.learning.finish import finish_bundle
from cxr_triage.learning.optimise import claim_run_dir
from cxr_triage.learning.phases import STUDENT, load_network, train_networks
from cxr_triage.learning.recipe import SPLIT_SHARES, Recipe
from cxr_triage.triage.bundle import Bundle, require_new_folder
from cxr_triage.triage.decision import CLASSES
from cxr_triage.triage.preprocessing import crop_to_extent, frame_picture, stretch


def train_bundle(
    rows: Sequence[Row],
    out: Path,
    run_dir: Path,
    recipe: Recipe,
    goal: Goal,
    parent: Bundle | None = None,
) -> tuple[Bundle, list[tuple[Row, ImageError]]]:
    """Returns the bundle and the rows that could not be read. `test` and `external` stay unread."""
    require_new_folder(out)
    examples, unreadable = read_examples(rows, goal, recipe.seed)
    _claim_run_dir(run_dir, examples, recipe, parent)

    if not (run_dir / STUDENT).exists():
        training = [example for example in examples if example.row.split == "train"]
        corpus = build_corpus(training, recipe.noisy_sources, recipe.seed, choose_device())
        train_networks(corpus, recipe, parent, run_dir)

    student = load_network(recipe.backbone, run_dir / STUDENT)
    return finish_bundle(student, examples, out, recipe, goal, parent), unreadable


def read_examples(
    rows: Sequence[Row], goal: Goal, seed: int
) -> tuple[list[Example], list[tuple[Row, ImageError]]]:
    """Framed pictures, each in a split, that can make a bundle; and the unreadable rows."""
    read = map_for_fitting(rows, _read_example, SPLIT_SHARES, seed)
    _check_splits(read.rows, goal)
    examples = [replace(e, row=row) for e, row in zip(read.results, read.rows, strict=True)]
    return examples, read.unreadable


def _check_splits(rows: Sequence[Row], goal: Goal) -> None:
    """Refuse now what would otherwise fail after hours of training."""
    counts = Counter((row.split, row.label) for row in rows)
    for split in SPLIT_SHARES:
        for label in CLASSES:
            if not counts[split, label]:
                message = (
                    f"The {split} split has no readable {label} radiograph; training needs all "
                    f"three classes in each of {', '.join(SPLIT_SHARES)}."
                )
                raise CxrTriageError("missing_class", message)
    require_enough([row.label for row in rows if row.split == "calibration"], goal)


def _read_example(row: Row, radiograph: Radiograph) -> Example:
    frame = frame_picture(radiograph.pixels)
    if row.lungs is None or row.split not in ("train", None):
        return Example(row, frame.pixels)
    mask = cv2.imread(str(row.lungs), cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH)
    if mask is None:
        raise ImageError("unreadable_file", "Its lung mask cannot be read.")
    lungs = (mask > mask.max() / 2).astype(np.uint8) * np.uint8(255)
    return Example(row, frame.pixels, stretch(crop_to_extent(lungs, frame.extent)))


def _claim_run_dir(
    run_dir: Path, examples: Sequence[Example], recipe: Recipe, parent: Bundle | None
) -> None:
    """Checkpoints of other data or settings must not be resumed."""
    digest = hashlib.sha256()
    for example in examples:
        if example.row.split == "train":
            digest.update(f"{example.row.label} {example.row.source}".encode())
            digest.update(example.framed.tobytes())
    run = {"recipe": asdict(recipe), "parent": parent and parent.id, "data": digest.hexdigest()}
    claim_run_dir(run_dir, run, "--run-dir")
