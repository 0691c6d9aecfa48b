"""A model on disk: ONNX, safetensors and JSON in one folder, named by their hashes."""

import hashlib
import json
import tempfile
from collections.abc import Set
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel

from cxr_triage.errors import CxrTriageError
from cxr_triage.resources import resource_dir
from cxr_triage.triage import preprocessing
from cxr_triage.triage.decision import CLASSES
from cxr_triage.triage.density import ChestDistribution, DensityFilter
from cxr_triage.triage.fingerprints import fingerprint
from cxr_triage.triage.referral import Thresholds
from cxr_triage.triage.scores import Scaling

FORMAT_VERSION = 1
MANIFEST, NETWORK, WEIGHTS = "manifest.json", "network.onnx", "weights.safetensors"
ARRAYS, THRESHOLDS = "centroids.safetensors", "thresholds.json"
SEEN, MEMORY = "seen.safetensors", "memory.safetensors"


class BundleError(CxrTriageError):
    status = 500


class Provenance(BaseModel, frozen=True):
    """How a bundle came to be."""

    backbone: str
    seed: int
    recipe: dict[str, Any]
    # Pictures by split, then source, then label.
    data: dict[str, dict[str, dict[str, int]]]
    # Set on a bundle that was fitted to a site: the one it came from, and the site's data.
    parent_id: str | None = None
    site_data: dict[str, dict[str, dict[str, int]]] | None = None


class Manifest(BaseModel, frozen=True):
    format_version: int
    id: str
    classes: tuple[str, ...]
    preprocessing: dict[str, float]
    provenance: Provenance
    sha256: dict[str, str]


class Calibration(BaseModel, frozen=True):
    scaling: Scaling
    thresholds: Thresholds
    # Deciles of the distance to the nearest centroid on the calibration set, to show drift against.
    distance_deciles: tuple[float, ...]


@dataclass(frozen=True)
class Bundle:
    id: str
    folder: Path
    provenance: Provenance
    # The linear head: one row of weights over the features for each stage.
    stage_weights: NDArray[np.float32]
    density: DensityFilter
    chests: ChestDistribution
    calibration: Calibration

    def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    @cached_property
    def seen(self) -> frozenset[int]:
        """The fingerprint of each picture that it or its parents were fitted or calibrated on."""
        return frozenset(safetensors.numpy.load(self.read(SEEN))["fingerprints"].tolist())

    def has_seen(self, framed: NDArray[np.uint8]) -> bool:
        return fingerprint(framed) in self.seen


def save_bundle(
    folder: Path,
    *,
    provenance: Provenance,
    network: bytes,
    weights: bytes,
    stage_weights: NDArray[np.float32],
    density: DensityFilter,
    chests: ChestDistribution,
    calibration: Calibration,
    seen: Set[int],
    memory: bytes,
) -> Bundle:
    """Write a bundle whole or not at all. One that exists is never replaced."""
    require_new_folder(folder)
    arrays = {"stage_weights": stage_weights, **asdict(density), **asdict(chests)}
    files = {
        NETWORK: network,
        WEIGHTS: weights,
        ARRAYS: safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()}),
        THRESHOLDS: _to_json(calibration),
        SEEN: safetensors.numpy.save({"fingerprints": np.array(sorted(seen), np.uint64)}),
        MEMORY: memory,
    }
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        id=_bundle_id(hashes),
        classes=CLASSES,
        preprocessing=_PREPROCESSING,
        provenance=provenance,
        sha256=hashes,
    )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "bundle")
        draft.mkdir()
        for name, content in {**files, MANIFEST: _to_json(manifest)}.items():
            (draft / name).write_bytes(content)
        draft.replace(folder)
    return load_bundle(folder)


def require_new_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BundleError("bundle_exists", f"{folder} already exists: name a new folder.")


def load_bundle(folder: Path | None = None) -> Bundle:
    """Open and verify a bundle; by default the shipped one."""
    folder = folder or resource_dir("models") / "default"
    if not (folder / MANIFEST).is_file():
        raise BundleError("bundle_not_found", f"{folder} is not a bundle: it has no {MANIFEST}.")
    manifest = _read_manifest(folder)
    for name in (NETWORK, WEIGHTS, ARRAYS, THRESHOLDS, SEEN, MEMORY):
        if not (folder / name).is_file():
            raise _damaged(folder, f"{name} is missing")
        with (folder / name).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != manifest.sha256.get(name):
                raise _damaged(folder, f"{name} does not match its hash in {MANIFEST}")

    arrays = safetensors.numpy.load_file(folder / ARRAYS)
    return Bundle(
        id=manifest.id,
        folder=folder,
        provenance=manifest.provenance,
        stage_weights=arrays["stage_weights"],
        density=DensityFilter(*(arrays[field.name] for field in fields(DensityFilter))),
        chests=ChestDistribution(*(arrays[field.name] for field in fields(ChestDistribution))),
        calibration=Calibration.model_validate_json((folder / THRESHOLDS).read_bytes()),
    )


_PREPROCESSING = {
    "input_size": preprocessing.INPUT_SIZE,
    "border_flatness": preprocessing.BORDER_FLATNESS,
    "max_border_share": preprocessing.MAX_BORDER_SHARE,
}


def _read_manifest(folder: Path) -> Manifest:
    try:
        document = json.loads((folder / MANIFEST).read_bytes())
        # Before validation, since a later format may have other fields.
        if document["format_version"] > FORMAT_VERSION:
            raise BundleError(
                "bundle_too_new",
                f"The bundle in {folder} has format {document['format_version']}, and this "
                f"release reads format {FORMAT_VERSION}: upgrade cxr-triage.",
            )
        manifest = Manifest.model_validate(document)
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(folder, f"{MANIFEST} cannot be read") from error
    if manifest.id != _bundle_id(manifest.sha256):
        raise _damaged(folder, "its id does not match its contents")
    if manifest.classes != CLASSES or manifest.preprocessing != _PREPROCESSING:
        raise _damaged(folder, f"its classes or preprocessing are not format {FORMAT_VERSION}'s")
    return manifest


def _bundle_id(hashes: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()[:16]


def _to_json(model: BaseModel) -> bytes:
    return (model.model_dump_json(indent=2) + "\n").encode()


def _damaged(folder: Path, cause: str) -> BundleError:
    message = f"The bundle in {folder} is damaged: {cause}. Restore it from a good copy."
    return BundleError("bundle_damaged", message)
