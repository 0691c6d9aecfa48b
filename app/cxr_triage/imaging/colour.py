"""Colour pictures as grey ones, and how much colour that discards."""

import cv2
import numpy as np

from cxr_triage.imaging.frame import Pixels, thin_out

# In 8-bit levels: above the false colour that JPEG and scanners add to a grey picture.
VISIBLE_CHROMA = 12
# BT.601, which JPEG and DICOM's YBR_FULL share.
RGB_TO_CHROMA = np.array([[-0.1687, 0.5], [-0.3313, -0.4187], [0.5, -0.0813]], np.float32)


def convert_to_grey(samples: Pixels) -> tuple[Pixels, float]:
    """The brightness of grey or RGB samples, laid over black, and their coloured share."""
    if samples.ndim == 2:
        return samples, 0.0
    channels = samples.shape[2]
    if channels < 3:
        grey, share = np.ascontiguousarray(samples[..., 0]), 0.0
    else:
        grey = cv2.cvtColor(samples, cv2.COLOR_RGB2GRAY if channels == 3 else cv2.COLOR_RGBA2GRAY)
        share = measure_coloured_share(thin_out(samples, 96))
    if channels in (2, 4):
        alpha = cv2.extractChannel(samples, channels - 1)
        # Some writers leave the channel at zero throughout.
        if alpha.min() != alpha.max():
            grey = cv2.multiply(grey, alpha, scale=1 / (256**alpha.itemsize - 1))
    return grey, share


def measure_coloured_share(samples: Pixels) -> float:
    rgb = samples[..., :3].reshape(-1, 3).astype(np.float32)
    if samples.itemsize > 1:
        rgb *= 255 / max(float(rgb.max()), 255)
    chroma = rgb @ RGB_TO_CHROMA
    if samples.shape[2] == 4 and samples[..., 3].any():
        chroma[samples[..., 3].ravel() == 0] = 0
    # A film's tint has one hue throughout, and is weaker or stronger with the film's density.
    tint = np.median(chroma, axis=0)
    strength = (chroma @ tint / max(float(tint @ tint), 1e-6)).clip(0, 2.5)
    departure = np.hypot(*(chroma - strength[:, None] * tint).T)
    return float(np.mean(departure > VISIBLE_CHROMA))


def convert_ybr_to_rgb(samples: Pixels) -> Pixels:
    return cv2.cvtColor(np.ascontiguousarray(samples[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB)
