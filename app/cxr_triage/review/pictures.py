"""A case's pixels in the forms that the pages draw."""

import base64

import cv2
import numpy as np
from sqlalchemy import insert, literal, select

from cxr_triage.cases.record import Record
from cxr_triage.cases.tables import Case
from cxr_triage.database import lock
from cxr_triage.imaging import FullDepth, read_full_depth, read_radiograph
from cxr_triage.review.tables import Thumbnail
from cxr_triage.triage.saliency import colour_heat_map, render_heat_map

THUMBNAIL_SIDE = 160
# The map is smooth, so the browser's own scaling loses nothing.
HEAT_MAP_SHAPE = (192, 192)


def load_full_depth(record: Record, case: Case) -> FullDepth:
    return read_full_depth(record.images.get(case.sha256))


def make_thumbnail(record: Record, case: Case) -> bytes:
    """Made when first asked for, since most cases are never listed; then kept with the case."""
    pixels = read_radiograph(record.images.get(case.sha256)).pixels
    scale = THUMBNAIL_SIDE / max(pixels.shape)
    size = [max(1, round(side * scale)) for side in reversed(pixels.shape)]
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
    # Meanwhile another request may have made it, or the case may have been erased.
    made = select(Thumbnail).where(Thumbnail.case_id == case.id).exists()
    row = select(Case.id, literal(jpeg)).where(Case.id == case.id, ~made)
    with record.database.writing() as session:
        lock(session, case.id)
        session.execute(insert(Thumbnail).from_select(["case_id", "jpeg"], row))
    return jpeg


def encode_heat_map(case: Case) -> str | None:
    """A transparent PNG, in base 64, to stretch over the whole picture."""
    if case.saliency is None:
        return None
    left, top, right, bottom = case.extent
    heat = render_heat_map(case.saliency, (left, top, right, bottom), HEAT_MAP_SHAPE)
    colours, opacity = colour_heat_map(heat)
    layer = np.dstack([colours, np.rint(opacity * 255).astype(np.uint8)])
    return base64.b64encode(cv2.imencode(".png", layer)[1].tobytes()).decode()
