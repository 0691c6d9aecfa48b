"""Recognise a picture that a model was fitted on, without keeping it or naming its patient."""

import hashlib

import numpy as np
from numpy.typing import NDArray


def fingerprint(framed: NDArray[np.uint8]) -> int:
    """64 bits of the hash of `frame_picture(...).pixels`, so no header or file format counts."""
    return int.from_bytes(hashlib.sha256(framed.tobytes()).digest()[:8])
