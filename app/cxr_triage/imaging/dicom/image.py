"""A DICOM file as a Picture."""

import cv2
import numpy as np

from cxr_triage.imaging.colour import convert_to_grey
from cxr_triage.imaging.dicom.file import parse_file
from cxr_triage.imaging.dicom.greyscale import apply_palette, build_tone, states_its_range
from cxr_triage.imaging.dicom.header import extract_header
from cxr_triage.imaging.dicom.pixel_data import decode_frame, find_pixel_data, read_layout
from cxr_triage.imaging.dicom.shutter import read_shutter
from cxr_triage.imaging.errors import damaged_header, failing_as
from cxr_triage.imaging.frame import count_halvings, thin_out
from cxr_triage.imaging.picture import Picture
from cxr_triage.imaging.tone import RANGE_GRID, choose_plain_tone


def decode_dicom(data: bytes, *, reduce: bool) -> Picture:
    with failing_as(damaged_header("it could not be parsed as DICOM")):
        file = parse_file(data)
        attributes = file.attributes
        element = find_pixel_data(file)
        layout = read_layout(attributes, file.syntax)
        header = extract_header(attributes)
        shutter = read_shutter(attributes, layout.rows, layout.columns)
        is_palette = layout.photometric == "PALETTE COLOR"
        # Averages of palette indices mean nothing, and averaged borders would set the range.
        reduce = reduce and not is_palette and states_its_range(attributes, layout)

    halvings = count_halvings(layout.rows, layout.columns) if reduce else 0
    frame = decode_frame(file, element, layout, halvings)
    samples = apply_palette(attributes, layout, frame.samples) if is_palette else frame.samples
    grey, coloured_share = convert_to_grey(samples)
    if samples.ndim == 3:
        tone = choose_plain_tone(grey)
    else:
        grid = thin_out(grey, RANGE_GRID)
        if shutter:
            # With a margin, since the grid is coarse.
            grid = grid[cv2.dilate(shutter(grid.shape).view(np.uint8), np.ones((3, 3))) == 0]
        tone = build_tone(attributes, layout, grid.ravel())
    return Picture(
        frame._replace(samples=grey),
        tone,
        layout.rows,
        layout.columns,
        "application/dicom",
        coloured_share,
        shutter=shutter,
        header=header,
    )
