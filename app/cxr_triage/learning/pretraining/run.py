"""From unlabelled radiographs to an encoder that `train --pretrained` starts from."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.manifest import CHEST_LABELS, Row, assign_splits, merge_rows
from cxr_triage.evaluation.reading import map_radiographs
from cxr_triage.imaging import ImageError, Radiograph
from cxr_triage.learning.devices import choose_device, place
from cxr_triage.learning.encoder import Encoder, Frames
from cxr_triage.learning.optimise import claim_run_dir
from cxr_triage.learning.pretrained import ENCODER, save_encoder
from cxr_triage.learning.pretraining.collapse import Variety, check_features, measure_variety
from cxr_triage.learning.pretraining.probe import fit_probe
from cxr_triage.learning.pretraining.simsiam import SimSiam, train_simsiam
from cxr_triage.learning.recipe import SPLIT_SHARES
from cxr_triage.triage.decision import CLASSES
from cxr_triage.triage.fingerprints import fingerprint
from cxr_triage.triage.preprocessing import frame_picture
from cxr_triage.triage.saliency import grad_cam_plus_plus

CHECKED_PICTURES = 256
SHOWN_A_CLASS = 2


@dataclass(frozen=True)
class Chests:
    """Labelled chests of the three classes, on which a linear head is fitted and measured."""

    frames: Frames
    classes: NDArray[np.intp]
    splits: NDArray[np.str_]

    @property
    def reported(self) -> str:
        return "test" if "test" in self.splits else "calibration"

    @property
    def shown(self) -> list[int]:
        """The first of each class, so that no map is picked for how it looks."""
        reported = self.splits == self.reported
        of_class = (np.flatnonzero(reported & (self.classes == i)) for i in range(len(CLASSES)))
        return [int(index) for indices in of_class for index in indices[:SHOWN_A_CLASS]]


@dataclass(frozen=True)
class Probed:
    errors: dict[str, list[float]]
    # For each chest that is shown: its leaning, and the Grad-CAM++ map of that.
    maps: list[tuple[str, NDArray[np.float32]]]


@dataclass(frozen=True)
class Pretraining:
    pictures: int
    # By the encoder's name: before, and after.
    variety: dict[str, Variety]
    probed: dict[str, Probed]
    chests: Chests | None
    unreadable: list[tuple[Row, ImageError]]


def pretrain(
    unlabelled: Sequence[Row],
    labelled: Sequence[Row],
    out: Path,
    *,
    backbone: str,
    steps: int,
    batch_size: int,
    seed: int,
) -> Pretraining:
    """Learns from the unlabelled rows and from the labelled ones of `train`, labels unseen."""
    pool, chests, unreadable = read_pictures(unlabelled, labelled, seed)
    if len(pool) < batch_size:
        message = (
            f"{len(pool)} distinct pictures are left to learn from; a batch takes {batch_size}."
        )
        raise CxrTriageError("too_few_cases", message)
    digest = hashlib.sha256()
    for frame in pool:
        digest.update(frame.tobytes())
    settings = {"backbone": backbone, "steps": steps, "batch_size": batch_size, "seed": seed}
    claim_run_dir(out, settings | {"data": digest.hexdigest()}, "--out")

    torch.manual_seed(seed)
    device, trained = choose_device(), out / "simsiam.safetensors"
    network = place(SimSiam(backbone, pretrained=True), device)
    sample = pool[:: -(-len(pool) // CHECKED_PICTURES)]
    variety = {"ImageNet": _measure(network, sample)}
    probed = {"ImageNet": probe_encoder(network, chests, seed)} if chests else {}
    if not trained.exists():
        frames = torch.from_numpy(np.stack(pool))[:, None].to(device)
        train_simsiam(network, frames, steps, batch_size, seed, trained)
    network.load_state_dict(safetensors.torch.load_file(trained))
    variety["SimSiam"] = _measure(network, sample)
    check_features(*variety.values())
    save_encoder(network.backbone, backbone, out / ENCODER)
    if chests:
        probed["SimSiam"] = probe_encoder(network, chests, seed)
    return Pretraining(len(pool), variety, probed, chests, unreadable)


def read_pictures(
    unlabelled: Sequence[Row], labelled: Sequence[Row], seed: int
) -> tuple[list[NDArray[np.uint8]], Chests | None, list[tuple[Row, ImageError]]]:
    """The pool holds each picture once, and none of a patient whom the labels hold out."""
    labelled = [row for row in labelled if row.label in CHEST_LABELS]
    known = map_radiographs(labelled, _frame, "Reading labelled radiographs")
    # Once more, now that DICOM headers have named the patients.
    merge_rows(known.rows)
    placed = list(zip(assign_splits(known.rows, SPLIT_SHARES, seed), known.results, strict=True))
    chests = _gather_chests(placed) if placed else None
    read = map_radiographs(unlabelled, _frame, "Reading radiographs")

    held = [(row, frame) for row, frame in placed if row.split != "train"]
    patients, pictures = {row.patient_key for row, _ in held}, {fingerprint(f) for _, f in held}
    pool = []
    for row, frame in (*placed, *zip(read.rows, read.results, strict=True)):
        if row.patient_key not in patients and (picture := fingerprint(frame)) not in pictures:
            pictures.add(picture)
            pool.append(frame)
    return pool, chests, known.unreadable + read.unreadable


def probe_encoder(encoder: Encoder, chests: Chests, seed: int) -> Probed:
    features, _ = encoder.describe(chests.frames)
    probe = fit_probe(features, chests.classes, chests.splits, seed)
    reported = chests.splits == chests.reported
    leanings, _ = probe.score(features[chests.shown])
    _, maps = encoder.map_frames([chests.frames[index] for index in chests.shown])
    return Probed(
        probe.measure_errors(features[reported], chests.classes[reported]),
        [
            (CLASSES[leaning], grad_cam_plus_plus(activations, probe.weights[leaning]))
            for leaning, activations in zip(leanings, maps, strict=True)
        ],
    )


def _gather_chests(placed: Sequence[tuple[Row, NDArray[np.uint8]]]) -> Chests:
    placed = [(row, frame) for row, frame in placed if row.label in CLASSES]
    counts = Counter((row.split, row.label) for row, _ in placed)
    reported = "test" if any(row.split == "test" for row, _ in placed) else "calibration"
    splits = ("train", "val", reported)
    for split, label in ((split, label) for split in splits for label in CLASSES):
        if not counts[split, label]:
            message = (
                f"The {split} split has no readable {label} radiograph; a linear head needs all "
                f"three classes in each of {', '.join(splits)}."
            )
            raise CxrTriageError("missing_class", message)
    rows, frames = zip(*(each for each in placed if each[0].split in splits), strict=True)
    classes = np.array([CLASSES.index(row.label) for row in rows])
    return Chests(frames, classes, np.array([row.split for row in rows]))


def _measure(encoder: Encoder, frames: Frames) -> Variety:
    return measure_variety(torch.from_numpy(encoder.describe(frames)[0]))


def _frame(row: Row, radiograph: Radiograph) -> NDArray[np.uint8]:
    return frame_picture(radiograph.pixels).pixels
