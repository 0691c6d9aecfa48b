"""Fit a bundle's centroids and thresholds to one site. The network and its gates stay."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.fitting.density import move_centroids
from cxr_triage.evaluation.fitting.labelled import Labelled
from cxr_triage.evaluation.fitting.scaling import fit_scaling
from cxr_triage.evaluation.fitting.thresholds import (
    CALIBRATION_SHARE,
    Gate,
    Goal,
    calibrate_thresholds,
)
from cxr_triage.evaluation.manifest import CHEST_LABELS, Row, summarise
from cxr_triage.evaluation.reading import map_for_fitting
from cxr_triage.imaging import ImageError, Radiograph
from cxr_triage.triage import Bundle, Triage
from cxr_triage.triage.bundle import MEMORY, NETWORK, WEIGHTS, require_new_folder, save_bundle
from cxr_triage.triage.fingerprints import fingerprint
from cxr_triage.triage.network import Evidence
from cxr_triage.triage.preprocessing import frame_picture

SPLIT_SHARES = {"train": 1 - CALIBRATION_SHARE, "calibration": CALIBRATION_SHARE}
MIN_CHESTS_FOR_CENTROID = 20


@dataclass(frozen=True)
class SiteFit:
    bundle: Bundle
    turned_away: int
    unreadable: list[tuple[Row, ImageError]]


def calibrate_to_site(
    rows: Sequence[Row], parent: Bundle, out: Path, goal: Goal, seed: int = 0
) -> SiteFit:
    require_new_folder(out)
    rows = [row for row in rows if row.label in CHEST_LABELS]
    triage = Triage(parent)

    def examine(_: Row, radiograph: Radiograph) -> tuple[Evidence, int] | None:
        if (forward := triage.assess(radiograph).forward) is None:
            return None
        return forward.evidence, fingerprint(frame_picture(radiograph.pixels).pixels)

    read = map_for_fitting(rows, examine, SPLIT_SHARES, seed)
    judged = {row: e for row, e in zip(read.rows, read.results, strict=True) if e is not None}
    splits = np.array([row.split for row in judged])
    if "calibration" not in splits:
        raise CxrTriageError(
            "too_few_cases",
            "No adult frontal chest is left to set thresholds on: the manifest needs rows with no "
            "split or in `calibration`, since `test` and `external` only report.",
        )
    chests = Labelled.of(list(judged), [evidence for evidence, _ in judged.values()])

    density, scaling = parent.density, parent.calibration.scaling
    fitting = chests.take(splits != "calibration")
    counts = np.bincount(fitting.class_indices + 1)
    placed = fitting.take(
        (fitting.class_indices >= 0)
        & (counts[fitting.class_indices + 1] >= MIN_CHESTS_FOR_CENTROID)
    )
    moved = move_centroids(density, placed.evidence.features, placed.class_indices, seed=seed)
    # A few dozen chests understate how far a class reaches.
    density = replace(moved, radii=np.maximum(moved.radii, density.radii))
    scaling = fit_scaling(fitting, density, scaling)

    old = parent.calibration.thresholds
    gate = Gate(old.frontal_chest_log_odds, old.chest_distance)
    site = {"parent_id": parent.id, "site_data": summarise(judged)}
    bundle = save_bundle(
        out,
        provenance=parent.provenance.model_copy(update=site),
        network=parent.read(NETWORK),
        weights=parent.read(WEIGHTS),
        stage_weights=parent.stage_weights,
        density=density,
        chests=parent.chests,
        calibration=calibrate_thresholds(
            chests.take(splits == "calibration"), density, scaling, gate, goal
        ),
        seen=parent.seen.union(mark for _, mark in judged.values()),
        memory=parent.read(MEMORY),
    )
    return SiteFit(bundle, len(read.rows) - len(judged), read.unreadable)
