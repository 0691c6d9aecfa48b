"""Other bundles than the shipped one, made without training."""

import hashlib
import json

import numpy as np
import safetensors.numpy

from cxr_triage.triage import bundle, load_bundle
from cxr_triage.triage.fingerprints import fingerprint
from cxr_triage.triage.preprocessing import frame_picture


def vary_bundle(folder, *, seen=(), files=None, **thresholds):
    """The shipped bundle with other thresholds or files, having seen those pictures.

    Its gate is open, so that it judges made-up chests. `guarantee` is the folder's name.
    """
    shipped = load_bundle()
    calibration = json.loads(shipped.read(bundle.THRESHOLDS))
    gate = {"frontal_chest_log_odds": -1e9, "chest_distance": 1e9, "guarantee": folder.name}
    calibration["thresholds"] |= gate | thresholds
    prints = np.array([fingerprint(frame_picture(pixels).pixels) for pixels in seen], np.uint64)
    files = {
        bundle.THRESHOLDS: json.dumps(calibration).encode(),
        bundle.SEEN: safetensors.numpy.save({"fingerprints": prints}),
        **(files or {}),
    }
    manifest = json.loads(shipped.read(bundle.MANIFEST))
    manifest["sha256"] |= {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    manifest["id"] = bundle._bundle_id(manifest["sha256"])
    manifest["provenance"]["parent_id"] = shipped.id
    folder.mkdir()
    for name, data in {**files, bundle.MANIFEST: json.dumps(manifest).encode()}.items():
        (folder / name).write_bytes(data)
    for name in manifest["sha256"].keys() - files.keys():
        (folder / name).symlink_to(shipped.folder / name)
    return load_bundle(folder)
