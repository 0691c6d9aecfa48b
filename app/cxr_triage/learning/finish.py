"""From a trained network to a bundle: all that is fitted after the weights."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track

from cxr_triage.evaluation.fitting.density import fit_chest_distribution, fit_density_filter
from cxr_triage.evaluation.fitting.labelled import Labelled
from cxr_triage.evaluation.fitting.scaling import fit_scaling
from cxr_triage.evaluation.fitting.thresholds import Goal, calibrate_thresholds, fit_gate
from cxr_triage.evaluation.manifest import CHEST_LABELS, summarise
from cxr_triage.learning.corpus import Example
from cxr_triage.learning.export import export_network
from cxr_triage.learning.model import TriageNet
from cxr_triage.learning.recipe import Recipe
from cxr_triage.learning.tuning.memory import memorise
from cxr_triage.triage.bundle import Bundle, Provenance, save_bundle
from cxr_triage.triage.decision import CLASSES
from cxr_triage.triage.fingerprints import fingerprint
from cxr_triage.triage.network import Network


def finish_bundle(
    network: TriageNet,
    examples: Sequence[Example],
    out: Path,
    recipe: Recipe,
    goal: Goal,
    parent: Bundle | None = None,
) -> Bundle:
    """Fit centroids on `train`, probabilities on `val` and thresholds on `calibration`.

    The bundle records every example as seen, whatever its split or label.
    """
    exported = export_network(network, recipe.backbone)
    served = Network(exported.onnx, threads=0)
    train, val, calibration = (
        _examine(served, examples, split) for split in ("train", "val", "calibration")
    )

    trusted = train.take(~np.isin(train.sources, recipe.noisy_sources))
    members = trusted if set(CLASSES) <= set(trusted.labels) else train
    members = members.take(members.class_indices >= 0)
    density = fit_density_filter(members.evidence.features, members.class_indices, seed=recipe.seed)
    chests = fit_chest_distribution(train.evidence.picture_features)
    return save_bundle(
        out,
        provenance=Provenance(
            backbone=recipe.backbone,
            seed=recipe.seed,
            recipe=asdict(recipe),
            data=summarise(example.row for example in examples),
            parent_id=parent.id if parent else None,
        ),
        network=exported.onnx,
        weights=exported.weights,
        stage_weights=exported.stage_weights,
        density=density,
        chests=chests,
        calibration=calibrate_thresholds(
            calibration, density, fit_scaling(val, density), fit_gate(calibration, chests), goal
        ),
        seen={fingerprint(e.framed) for e in examples}.union(parent.seen if parent else ()),
        memory=memorise(network, examples, recipe.noisy_sources, recipe.seed).to_bytes(),
    )


def _examine(network: Network, examples: Sequence[Example], split: str) -> Labelled:
    chests = [e for e in examples if e.row.split == split and e.row.label in CHEST_LABELS]
    progress = track(chests, f"Scoring {split}", console=Console(stderr=True))
    evidence = [network.run(example.framed).evidence for example in progress]
    return Labelled.of([example.row for example in chests], evidence)
