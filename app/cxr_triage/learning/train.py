"""From a manifest to a finished bundle."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np
from rich.console import Console
from rich.progress import track

from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.fitting.density import fit_chest_distribution, fit_density_filter
from cxr_triage.evaluation.fitting.labelled import Labelled
from cxr_triage.evaluation.fitting.scaling import fit_scaling
from cxr_triage.evaluation.fitting.thresholds import (
    Goal,
    calibrate_thresholds,
    fit_gate,
    require_enough,
)
from cxr_triage.evaluation.manifest import CHEST_LABELS, Row, summarise
from cxr_triage.evaluation.reading import map_for_fitting
from cxr_triage.imaging import ImageError, Radiograph
from cxr_triage.learning.corpus import Example, build_corpus
from cxr_triage.learning.devices import choose_device
from cxr_triage.learning.export import export_onnx
from cxr_triage.learning.phases import STUDENT, load_network, train_networks
from cxr_triage.learning.recipe import Recipe
from cxr_triage.triage.bundle import Bundle, Provenance, require_new_folder, save_bundle
from cxr_triage.triage.decision import CLASSES
from cxr_triage.triage.network import Network
from cxr_triage.triage.preprocessing import crop_to_extent, frame_picture, stretch

SPLIT_SHARES = {"train": 0.7, "val": 0.1, "calibration": 0.2}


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
    read = map_for_fitting(rows, _read_example, SPLIT_SHARES, recipe.seed)
    examples = [replace(e, row=row) for e, row in zip(read.results, read.rows, strict=True)]
    _check_splits(read.rows, goal)
    _claim_run_dir(run_dir, examples, recipe, parent)

    if not (run_dir / STUDENT).exists():
        training = [example for example in examples if example.row.split == "train"]
        corpus = build_corpus(training, recipe.noisy_sources, recipe.seed, choose_device())
        train_networks(corpus, recipe, parent, run_dir)

    student = load_network(recipe.backbone, run_dir / STUDENT)
    onnx_model = export_onnx(student)
    served = Network(onnx_model, threads=0)
    train, val, calibration = (_examine(served, examples, split) for split in SPLIT_SHARES)

    trusted = train.take(~np.isin(train.sources, recipe.noisy_sources))
    members = trusted if set(CLASSES) <= set(trusted.labels) else train
    members = members.take(members.class_indices >= 0)
    density = fit_density_filter(members.evidence.features, members.class_indices, seed=recipe.seed)
    chests = fit_chest_distribution(train.evidence.picture_features)
    bundle = save_bundle(
        out,
        provenance=Provenance(
            backbone=recipe.backbone,
            seed=recipe.seed,
            recipe=asdict(recipe),
            data=summarise(read.rows),
            parent_id=parent.id if parent else None,
        ),
        network=onnx_model,
        weights=(run_dir / STUDENT).read_bytes(),
        stage_weights=student.stages.weight.detach().numpy(),
        density=density,
        chests=chests,
        calibration=calibrate_thresholds(
            calibration, density, fit_scaling(val, density), fit_gate(calibration, chests), goal
        ),
    )
    return bundle, read.unreadable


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
    claim, text = run_dir / "run.json", json.dumps(run, indent=2)
    if claim.exists() and claim.read_text() != text:
        raise CxrTriageError(
            "other_run",
            f"{run_dir} holds a run with other data or settings (see {claim.name}). Repeat that "
            "run's command to resume it, or name another --run-dir.",
        )
    run_dir.mkdir(parents=True, exist_ok=True)
    claim.write_text(text)


def _examine(network: Network, examples: Sequence[Example], split: str) -> Labelled:
    chests = [e for e in examples if e.row.split == split and e.row.label in CHEST_LABELS]
    progress = track(chests, f"Scoring {split}", console=Console(stderr=True))
    evidence = [network.run(example.framed).evidence for example in progress]
    return Labelled.of([example.row for example in chests], evidence)
