"""Grad-CAM++ (Chattopadhay et al. 2018) without a backward pass, and its overlay."""

import cv2
import numpy as np
from numpy.typing import NDArray

from cxr_triage.triage.preprocessing import crop_to_extent

OVERLAY_LONGEST_SIDE = 512
_PEAK_OPACITY = 0.6


def grad_cam_plus_plus(
    activations: NDArray[np.float32], class_weights: NDArray[np.float32]
) -> NDArray[np.float32]:
    """The map, from 0 to 1, for a head that is a global average pool and one linear layer.

    There the gradient is the same at every position: the class's weight over the map's area.
    """
    channels, rows, columns = activations.shape
    maps = activations.reshape(channels, -1)
    gradient = np.maximum(class_weights, 0) / (rows * columns)
    # Equation 19 of the paper, with pytorch-grad-cam's epsilon.
    alpha = gradient**2 / (2 * gradient**2 + maps.sum(axis=1) * gradient**3 + 1e-6)
    saliency: NDArray[np.float32] = ((alpha * gradient) @ maps).reshape(rows, columns)
    saliency -= saliency.min()
    peak = saliency.max()
    return saliency / peak if peak > 0 else saliency


def render_heat_map(
    saliency: NDArray[np.float32], extent: tuple[float, float, float, float], shape: tuple[int, ...]
) -> NDArray[np.uint8]:
    """The saliency, from 0 to 255, at each pixel of a picture of this shape."""
    heat = np.zeros(shape[:2], np.uint8)
    covered = crop_to_extent(heat, extent)
    if covered.size:
        smooth = cv2.resize(saliency, covered.shape[::-1], interpolation=cv2.INTER_CUBIC)
        covered[:] = cv2.convertScaleAbs(np.maximum(smooth, 0), alpha=255)
    return heat


def colour_heat_map(heat: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """BGR colours and their opacity. Inferno's lightness rises, whatever hues one sees."""
    colours = np.asarray(cv2.applyColorMap(heat, cv2.COLORMAP_INFERNO), np.uint8)
    return colours, np.multiply(heat, _PEAK_OPACITY / 255, dtype=np.float32)


def render_overlay(
    pixels: NDArray[np.uint8],
    saliency: NDArray[np.float32] | None,
    extent: tuple[float, float, float, float],
) -> bytes:
    """A PNG of the radiograph in its own proportions, under its heat map if it has one."""
    scale = OVERLAY_LONGEST_SIDE / max(pixels.shape)
    size = [max(1, round(side * scale)) for side in reversed(pixels.shape)]
    method = cv2.INTER_AREA if scale < 0.7 else cv2.INTER_LINEAR
    picture = cv2.resize(pixels, size, interpolation=method)
    if saliency is not None:
        colours, opacity = colour_heat_map(render_heat_map(saliency, extent, picture.shape))
        grey = cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
        picture = cv2.blendLinear(grey, colours, 1 - opacity, opacity)
    # A radiograph's grain leaves no runs to look for.
    options = [cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_HUFFMAN_ONLY]
    return cv2.imencode(".png", picture, options)[1].tobytes()
