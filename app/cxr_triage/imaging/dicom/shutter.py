"""The Display Shutter module (PS3.3 C.7.6.11): the part of the picture that a viewer hides."""

from collections.abc import Callable

import cv2
import numpy as np

from cxr_triage.imaging.dicom.attributes import Attributes
from cxr_triage.imaging.frame import Pixels

EDGES = ("LeftVertical", "RightVertical", "UpperHorizontal", "LowerHorizontal")
# A shutter that leaves less of the picture open is a placeholder, such as four edges at zero.
LEAST_OPEN = 0.1


def read_shutter(
    attributes: Attributes, rows: int, columns: int
) -> Callable[[tuple[int, ...]], Pixels] | None:
    shapes = attributes.get_codes("ShutterShape")
    if not shapes:
        return None
    numbers = attributes.get_numbers
    edges = [edge for name in EDGES for edge in numbers(f"Shutter{name}Edge")]
    circle = numbers("CenterOfCircularShutter") + numbers("RadiusOfCircularShutter")
    vertices = numbers("VerticesOfThePolygonalShutter")

    def find_closed(shape: tuple[int, ...]) -> Pixels:
        # Pixel centres, counted from 1 in the full-size picture.
        scale = np.array([rows / shape[0], columns / shape[1]])
        y = ((np.arange(shape[0]) + 0.5) * scale[0] + 0.5)[:, None]
        x = (np.arange(shape[1]) + 0.5) * scale[1] + 0.5
        closed = np.zeros(shape, bool)
        if "RECTANGULAR" in shapes and len(edges) == 4:
            closed |= (x < edges[0]) | (x > edges[1])
            closed |= (y < edges[2]) | (y > edges[3])
        if "CIRCULAR" in shapes and len(circle) == 3:
            closed |= (x - circle[1]) ** 2 > np.square(circle[2]) - (y - circle[0]) ** 2
        if "POLYGONAL" in shapes and len(vertices) >= 6 and len(vertices) % 2 == 0:
            corners = (np.reshape(vertices, (-1, 2)).clip(-(2**15), 2**15) - 0.5) / scale - 0.5
            points = np.rint(corners[:, ::-1]).astype(np.int32)
            closed |= cv2.fillPoly(np.zeros(shape, np.uint8), [points], 1) == 0
        return closed

    return find_closed if 1 - find_closed((32, 32)).mean() >= LEAST_OPEN else None
