"""From labelled rows to the suspects among them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.manifest import CHEST_LABELS, Row
from cxr_triage.evaluation.reading import map_for_fitting
from cxr_triage.imaging import ImageError, Radiograph
from cxr_triage.learning.denoising.suspects import Findings, find_suspects, reduce_features
from cxr_triage.learning.recipe import SPLIT_SHARES, Recipe
from cxr_triage.parallel import map_in_order
from cxr_triage.triage.bundle import NETWORK, Bundle
from cxr_triage.triage.network import Evidence, Network
from cxr_triage.triage.preprocessing import frame_picture

Features = Literal["auto", "bundle", "imagenet"]
RUNNERS_UP, RUNNER_UP_CHANCE = 6, 0.05


@dataclass(frozen=True)
class Suspect:
    row: Row
    looks_like: str
    chance_wrong: float
    distance: float


@dataclass(frozen=True)
class Check:
    # Whose features were used, in words.
    features: str
    # The chests that were read, in the order of the findings, each with a split.
    chests: list[Row]
    findings: Findings
    # Farthest first.
    suspects: list[Suspect]
    # The farthest of the rest: one mode does not prove that every label is right.
    runners_up: list[Suspect]
    unreadable: list[tuple[Row, ImageError]]
    # What became of each suspect.
    outcomes: dict[Row, str] = field(default_factory=dict)


def check_labels(
    rows: Sequence[Row], bundle: Bundle, features: Features = "auto", seed: int = 0
) -> Check:
    """`test`, `external` and wrong pictures stay unread."""
    labelled = [row for row in rows if row.label in CHEST_LABELS]
    read = map_for_fitting(labelled, _frame, SPLIT_SHARES, seed)
    if not read.rows:
        message = "No labelled chest is left to check: `test` and `external` are never opened."
        raise CxrTriageError("too_few_cases", message)
    # A network that trained on a wrong label has learnt to agree with it.
    seen = sum(map(bundle.has_seen, read.results))
    if features == "bundle" and seen:
        raise CxrTriageError(
            "bundle_has_seen",
            f"Bundle {bundle.id} was fitted on {seen:,} of these pictures, and would vouch for "
            "their labels. Name an earlier --bundle, or use --features imagenet.",
        )
    if features == "imagenet" or seen:
        name, blocks = "ImageNet", describe_by_imagenet(read.results)
    else:
        name, blocks = f"bundle {bundle.id}", describe_by_bundle(read.results, bundle)

    labels, patients = np.array([(row.label, row.patient_key) for row in read.rows]).T
    found = find_suspects(reduce_features(blocks), labels, patients, seed)
    count = int(found.suspect.sum())
    farthest = [
        Suspect(read.rows[i], str(found.rivals[i]), found.chances_wrong[i], found.distances[i])
        for i in np.argsort(-found.distances, kind="stable")[: count + RUNNERS_UP]
    ]
    runners_up = [each for each in farthest[count:] if each.chance_wrong >= RUNNER_UP_CHANCE]
    return Check(name, read.rows, found, farthest[:count], runners_up, read.unreadable)


def describe_by_bundle(
    frames: Sequence[NDArray[np.uint8]], bundle: Bundle
) -> list[NDArray[np.float32]]:
    network, console = Network(bundle.folder / NETWORK), Console(stderr=True)
    each = map_in_order(lambda frame: network.run(frame).evidence, frames)
    progress = track(
        each, "Encoding", len(frames), console=console, disable=not console.is_terminal
    )
    evidence = Evidence.concatenate(list(progress))
    return [evidence.features, evidence.picture_features]


def describe_by_imagenet(frames: Sequence[NDArray[np.uint8]]) -> list[NDArray[np.float32]]:
    try:
        from cxr_triage.learning.devices import choose_device, place
        from cxr_triage.learning.encoder import Encoder
    except ModuleNotFoundError:
        raise CxrTriageError(
            "train_extra_missing",
            "ImageNet's features, which are used where the bundle has seen the pictures, need the "
            "train extra: pip install '.[train]'.",
        ) from None

    return place(Encoder(Recipe.backbone, pretrained=True), choose_device()).describe(frames)


def _frame(row: Row, radiograph: Radiograph) -> NDArray[np.uint8]:
    return frame_picture(radiograph.pixels).pixels
