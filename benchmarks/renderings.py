"""Chests as other makers' processing would show them. Training's augmentation makes none of these.

It has gentle tone curves and linear gains for each band of detail. Here the curves are steep, and
the edge enhancement is not linear.
"""

import cv2
import numpy as np


def _to_bytes(picture):
    return (255 * picture.clip(0, 1)).round().astype(np.uint8)


def film_like(pixels):
    """The site that is reported: an S-curve, then faint edges lifted more than strong ones."""
    toned = 0.08 + 0.84 / (1 + np.exp(-9 * (pixels / np.float32(255) - 0.55)))
    detail = toned - cv2.GaussianBlur(toned, (0, 0), 3)
    return _to_bytes(toned + 0.9 * np.sign(detail) * np.abs(detail) ** 0.7)


def washed_out(pixels):
    """For choosing settings: a logarithmic curve, then clipped sharpening."""
    toned = np.log1p(15 * (pixels / np.float32(255))) / np.log(np.float32(16))
    detail = toned - cv2.blur(toned, (5, 5))
    return _to_bytes(toned + 6 * detail.clip(-0.02, 0.02))


def equalised(pixels):
    """For choosing settings: a flat, darkened histogram, then texture lifted between edges."""
    toned = (cv2.equalizeHist(pixels) / np.float32(255)) ** 1.6
    return _to_bytes(toned + 3 * (toned - cv2.bilateralFilter(toned, 15, 0.15, 6)))
