"""JPEG 2000 (ITU-T T.800) and its high-throughput form, HTJ2K (T.814).

A wavelet's low band is the picture at reduced size, and decoding it alone is ten times faster.
"""

import io
import re
import struct
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from cxr_triage.imaging.errors import damaged, truncated, unsupported
from cxr_triage.imaging.frame import Frame, Pixels
from cxr_triage.parallel import CORES

START = b"\xff\x4f\xff\x51"
# Marker codes, by their names in table A.2.
CAP, SIZ, COD, TLM, QCD, COM, SOT, SOD, EOC = b"\x50\x51\x52\x55\x5c\x64\x90\x93\xd9"
LAYER_FIRST, RESOLUTION_FIRST = 0, (1, 2)
RAW_OR_HT_BLOCKS = 0x41
SECTOR = 512
PADDING = re.compile(rb"\0*+\xff[\x90\xd9]")
# The decoder sets memory aside for each of these before it reads any data.
MAX_TILES = 4096
MAX_CODE_BLOCKS = 300_000
MAX_PACKETS = 1_000_000
MAX_SEGMENTS = 65_536
MAX_THREADS = 4


class Codestream(NamedTuple):
    data: bytes
    rows: int
    columns: int
    components: int
    precision: int
    signed: bool
    reducible_levels: int
    segments: dict[int, bytes]  # of the main header
    # Where the tile starts, if there is only one and its low bands come first.
    lone_tile_at: int | None


def parse_codestream(data: bytes) -> Codestream:
    # Against PS3.5 A.4.4, some encoders leave the JP2 boxes around the codestream.
    start = data.find(START, 0, 2**16)
    if start < 0:
        raise damaged("it does not start as a JPEG 2000 stream does")
    data = data[start:]
    segments, parts = _walk_segments(data)
    right, bottom, left, top, tile_width, tile_height, tile_left, tile_top, components, depth = (
        struct.unpack_from(">8IHB", segments[SIZ], 2)
    )
    rows, columns, precision = bottom - top, right - left, (depth & 0x7F) + 1
    if precision > 16 or components > 3 or segments[SIZ][37:39] != b"\1\1":
        raise unsupported("JPEG 2000 that is subsampled, or has over 16 bits or 3 components,")
    tiles = -((tile_left - right) // tile_width) * -((tile_top - bottom) // tile_height)
    if len({data[at + 4 : at + 6] for at in parts}) < tiles:
        raise truncated("its JPEG 2000 stream lacks tiles")

    has_precincts, order, layers, _, levels, block_width, block_height, block_style = (
        struct.unpack_from(">BBH5B", segments[COD])
    )
    sizes = segments[COD][10:] if has_precincts & 1 else b"\xff" * (levels + 1)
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
        hole = data.find(bytes(SECTOR + layers * precincts * components), parts[0])
        if hole >= 0 and not PADDING.match(data, hole):
            raise damaged("part of its JPEG 2000 stream has been zeroed")

    is_lone = (
        tiles == 1
        and (order in RESOLUTION_FIRST or (order == LAYER_FIRST and layers == 1))
        and segments.keys() <= {CAP, SIZ, COD, TLM, QCD, COM}
        and all(any(data[at + 6 : at + 10]) and data[at + 13] == SOD for at in parts)
    )
    reducible = levels if components == 1 and not (left or top) else 0
    signed, tile_at = depth > 0x7F, parts[0] if is_lone else None
    return Codestream(
        data, rows, columns, components, precision, signed, reducible, segments, tile_at
    )


def _walk_segments(data: bytes) -> tuple[dict[int, bytes], list[int]]:
    """The main header's segments, and where each tile-part starts."""
    at, segments, parts = 2, dict[int, bytes](), list[int]()
    for _ in range(MAX_SEGMENTS):
        if data[at : at + 2] == bytes([0xFF, EOC]):
            return segments, parts
        if at + 14 > len(data):
            raise truncated("its JPEG 2000 stream ends early")
        prefix, marker, length, _, part_length = struct.unpack_from(">BBHHI", data, at)
        if prefix != 0xFF:
            break
        if marker == SOT:
            parts.append(at)
            # The last part may leave its length unsaid.
            at = at + part_length if part_length else data.rfind(b"\xff\xd9", at) % (len(data) + 1)
        elif marker in (SIZ, COD) and marker in segments:
            break
        else:
            segments[marker] = data[at + 4 : at + 2 + length]
            at += 2 + length
    raise damaged("the parts of its JPEG 2000 stream do not line up")


def decode_codestream(stream: Codestream, halvings: int) -> Frame:
    # Each sample of a low band is centred on the first sample of its block.
    levels = min(halvings, stream.reducible_levels)
    if levels and stream.lone_tile_at:
        return Frame(_decode(_declare_low_band(stream, levels)), 2**levels, 0.0)
    if levels:
        # A tile may have fewer levels than the main header says.
        with suppress(OSError):
            return Frame(_decode_low_band_with_pillow(stream, levels), 2**levels, 0.0)
    return Frame(_decode(stream.data))


def _decode(data: bytes) -> Pixels:
    from imagecodecs import jpeg2k_decode

    # Code blocks are independent, so the samples do not depend on the number of threads.
    return jpeg2k_decode(data, planar=False, numthreads=min(CORES, MAX_THREADS))


def _measure_low_band(stream: Codestream, levels: int) -> tuple[int, int]:
    return -(-stream.columns >> levels), -(-stream.rows >> levels)


def _declare_low_band(stream: Codestream, levels: int) -> bytes:
    """The same packets under a header that ends at the low band: imagecodecs cannot reduce."""
    size = _measure_low_band(stream, levels)
    siz, cod, qcd = (stream.segments[marker] for marker in (SIZ, COD, QCD))
    kept = cod[5] - levels
    # Each level has a precinct size, and a step size for each of its three bands.
    step_bytes = 2 if qcd[0] & 0x1F else 1
    segments = stream.segments | {
        SIZ: siz[:2] + struct.pack(">8I", *size, 0, 0, *size, 0, 0) + siz[34:],
        COD: cod[:5] + bytes([kept]) + cod[6 : 11 + kept],
        QCD: qcd[: 1 + step_bytes * (1 + 3 * kept)],
    }
    header = (struct.pack(">BBH", 0xFF, m, len(body) + 2) + body for m, body in segments.items())
    return b"".join((START[:2], *header, memoryview(stream.data)[stream.lone_tile_at :]))


def _decode_low_band_with_pillow(stream: Codestream, levels: int) -> Pixels:
    """Reduces any layout, but holds the GIL."""
    from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

    class LowBand(Jpeg2KImageFile):
        # Pillow's own `reduce` rounds the size to the nearest, where T.800 B.5 rounds it up.
        def _open(self) -> None:
            super()._open()
            self._size = _measure_low_band(stream, levels)
            arguments = ("j2k", levels, 0, -1, len(stream.data))
            self.tile = [self.tile[0]._replace(extents=(0, 0, *self.size), args=arguments)]

    samples: Pixels = np.asarray(LowBand(io.BytesIO(stream.data)))
    # Pillow makes samples unsigned, and shifts them to the top of their word.
    samples = samples >> (8 * samples.itemsize - stream.precision)
    if stream.signed:
        samples = (samples - 2 ** (stream.precision - 1)).view(f"i{samples.itemsize}")
    return samples
