"""JPEG 2000 (ITU-T T.800) and its high-throughput form, HTJ2K (T.814)."""

import io
import re
import struct
from typing import NamedTuple

import numpy as np

from cxr_triage.imaging.errors import damaged, truncated, unsupported
from cxr_triage.imaging.frame import Frame, Pixels

START, CODING_STYLE, TILE_PART, END = b"\xff\x4f\xff\x51", b"\xff\x52", b"\xff\x90", b"\xff\xd9"
RAW_OR_HT_BLOCKS = 0x41
SECTOR = 512
PADDING = re.compile(rb"\0*+\xff[\x90\xd9]")
# The decoder sets memory aside for each of these before it reads any data.
MAX_TILES = 4096
MAX_CODE_BLOCKS = 300_000
MAX_PACKETS = 1_000_000
MAX_SEGMENTS = 65_536


class Codestream(NamedTuple):
    data: bytes
    rows: int
    columns: int
    components: int
    precision: int
    signed: bool
    reducible_levels: int


def parse_codestream(data: bytes) -> Codestream:
    # Against PS3.5 A.4.4, some encoders leave the JP2 boxes around the codestream.
    start = data.find(START, 0, 2**16)
    if start < 0:
        raise damaged("it does not start as a JPEG 2000 stream does")
    data = data[start:]
    right, bottom, left, top, tile_width, tile_height, tile_left, tile_top, components, depth = (
        struct.unpack_from(">8IHB", data, 8)
    )
    rows, columns, precision = bottom - top, right - left, (depth & 0x7F) + 1
    if precision > 16 or components > 3 or data[43:45] != b"\1\1":
        raise unsupported("JPEG 2000 that is subsampled, or has over 16 bits or 3 components,")
    tiles = -((tile_left - right) // tile_width) * -((tile_top - bottom) // tile_height)
    style, tiles_found = _walk_segments(data)
    if len(tiles_found) < tiles:
        raise truncated("its JPEG 2000 stream lacks tiles")

    layers, _, levels, block_width, block_height, block_style = struct.unpack_from(">H5B", style, 2)
    sizes = style[10:] if style[0] & 1 else b"\xff" * (levels + 1)
    precincts = sum(
        ((columns >> level + (size & 15)) + 2) * ((rows >> level + (size >> 4)) + 2)
        for level, size in enumerate(reversed(sizes))
    )
    blocks = precincts + (rows * columns >> block_width + block_height + 4)
    if tiles > MAX_TILES or blocks > MAX_CODE_BLOCKS or layers * precincts > MAX_PACKETS:
        raise unsupported("JPEG 2000 cut into so many tiles, blocks or layers")
    if not block_style & RAW_OR_HT_BLOCKS:
        # There is no checksum. But arithmetic coding leaves no run of zeros as long as a lost
        # disk sector, except that an empty packet may be one zero byte.
        hole = data.find(bytes(SECTOR + layers * precincts * components), data.find(TILE_PART))
        if hole >= 0 and not PADDING.match(data, hole):
            raise damaged("part of its JPEG 2000 stream has been zeroed")
    is_plain = components == 1 and not (left or top)
    return Codestream(data, rows, columns, components, precision, depth > 0x7F, levels * is_plain)


def _walk_segments(data: bytes) -> tuple[bytes, set[int]]:
    """The coding style, and the tiles that are present in full."""
    at, style, tiles = 2, b"", set[int]()
    for _ in range(MAX_SEGMENTS):
        marker = data[at : at + 2]
        if marker == END:
            return style, tiles
        if at + 12 > len(data):
            raise truncated("its JPEG 2000 stream ends early")
        length, tile, part_length = struct.unpack_from(">HHI", data, at + 2)
        if marker == TILE_PART:
            tiles.add(tile)
            # The last part may leave its length unsaid.
            at = at + part_length if part_length else data.rfind(END, at) % (len(data) + 1)
        elif marker[0] == 0xFF:
            if marker == CODING_STYLE:
                style = data[at + 4 : at + 2 + length]
            at += 2 + length
        else:
            break
    raise damaged("the parts of its JPEG 2000 stream do not line up")


def decode_codestream(stream: Codestream, halvings: int) -> Frame:
    if levels := min(halvings, stream.reducible_levels):
        try:
            # A wavelet's low band is centred on the first sample of each block.
            return Frame(_decode_low_band(stream, levels), 2**levels, 0.0)
        except OSError:
            pass  # A tile may have fewer levels than the main header says.
    from imagecodecs import jpeg2k_decode

    return Frame(jpeg2k_decode(stream.data, planar=False))


def _decode_low_band(stream: Codestream, levels: int) -> Pixels:
    from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

    class LowBand(Jpeg2KImageFile):
        # Pillow's own `reduce` rounds the size to the nearest, where T.800 B.5 rounds it up.
        def _open(self) -> None:
            super()._open()
            self._size = (-(-stream.columns >> levels), -(-stream.rows >> levels))
            arguments = ("j2k", levels, 0, -1, len(stream.data))
            self.tile = [self.tile[0]._replace(extents=(0, 0, *self.size), args=arguments)]

    samples: Pixels = np.asarray(LowBand(io.BytesIO(stream.data)))
    # Pillow makes samples unsigned, and shifts them to the top of their word.
    samples = samples >> (8 * samples.itemsize - stream.precision)
    if stream.signed:
        samples = (samples - 2 ** (stream.precision - 1)).view(f"i{samples.itemsize}")
    return samples
