"""The greyscale pipeline (PS3.4 N.2): Modality LUT, VOI LUT or window, then one inversion."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cxr_triage.imaging.dicom.attributes import Attributes
from cxr_triage.imaging.dicom.pixel_data import Layout
from cxr_triage.imaging.errors import damaged_header, unsupported
from cxr_triage.imaging.frame import Pixels
from cxr_triage.imaging.tone import Levels, Tone, find_range, list_stored_values

# A window that shows the picture in less of the grey scale than this was meant for other pixels.
LEAST_CONTRAST = 0.1


class Lut(NamedTuple):
    entries: Levels
    first_input: int
    top: int

    def apply(self, inputs: Levels) -> Levels:
        # Implicit VR does not say whether the descriptor is signed (PS3.3 C.11.2.1.1).
        is_negative = self.first_input >= 2**15 and inputs.min() < 0
        first = self.first_input - 2**16 * is_negative
        index = np.rint(inputs - np.float32(first)).astype(np.intp)
        outputs: Levels = self.entries.take(index, mode="clip")
        return outputs


def states_its_range(attributes: Attributes, layout: Layout) -> bool:
    return layout.stored <= 8 or bool(
        attributes.get_number("WindowWidth") or attributes.get_item("VOILUTSequence")
    )


def build_tone(attributes: Attributes, layout: Layout, grid: Pixels) -> Tone:
    """`grid` is a spread of the samples that lie within the shutter."""
    stored = list_stored_values(layout.allocated, layout.stored, layout.shift, layout.signed)
    padding = _find_padding(attributes, layout, stored)
    if padding is not None:
        grid = grid[~padding[grid]]
    values = _apply_modality_lut(attributes, stored)
    tone = next((voi for voi in _list_vois(attributes, values) if _has_contrast(voi, grid)), None)
    if tone is None and layout.stored <= 8:
        tone = Tone(values, float(values.min()), float(values.max()))
    elif tone is None:
        tone = Tone(values, *find_range(values[grid]))
    if not 0 < tone.white - tone.black < np.inf:
        raise damaged_header("its Modality LUT or rescale maps every value to one")
    tone = _apply_presentation_lut(attributes, layout, tone)
    if padding is not None:
        return tone._replace(levels=np.where(padding, np.float32(-np.inf), tone.levels))
    return tone


def apply_palette(attributes: Attributes, layout: Layout, samples: Pixels) -> Pixels:
    stored = list_stored_values(layout.allocated, layout.stored, layout.shift, layout.signed)
    tables = []
    for colour in ("Red", "Green", "Blue"):
        lut = _read_lut(attributes, f"{colour}PaletteColorLookupTable")
        if lut is None:
            raise unsupported("A segmented or missing colour palette")
        tables.append(lut.apply(stored))
    palette = np.stack(tables, axis=1)
    if palette.max() > 255:
        palette //= 256
    return palette.astype(np.uint8).take(samples, axis=0)


def _read_lut(item: Attributes | None, name: str = "LUT") -> Lut | None:
    if item is None or item.get_words(f"{name}Descriptor").size != 3:
        return None
    count, first_input, bits = item.get_words(f"{name}Descriptor").tolist()
    count = count or 2**16
    entries = item.get_words(f"{name}Data")
    if bits <= 8 and entries.size < count:
        # 8-bit entries are packed two a word, or by some writers one a word.
        entries = entries.astype("<u2").view(np.uint8)
    if entries.size < count:
        return None
    # Descriptors often claim 16 bits for entries of 12.
    used = int(entries[:count].max()).bit_length()
    top = 2 ** (bits if bits - 2 <= used <= bits else max(used, 1)) - 1
    return Lut(entries[:count].astype(np.float32), first_input, top)


def _find_padding(attributes: Attributes, layout: Layout, stored: Levels) -> Pixels | None:
    value = attributes.get_word("PixelPaddingValue")
    if value is None:
        return None
    limit = attributes.get_word("PixelPaddingRangeLimit")
    ends = np.array([value, value if limit is None else limit], np.uint16)
    low, high = sorted((ends.view(np.int16) if layout.signed else ends).tolist())
    padding: Pixels = (stored >= low) & (stored <= high)
    return padding


def _apply_modality_lut(attributes: Attributes, stored: Levels) -> Levels:
    if lut := _read_lut(attributes.get_item("ModalityLUTSequence")):
        return lut.apply(stored)
    slope = attributes.get_number("RescaleSlope") or 1
    intercept = attributes.get_number("RescaleIntercept") or 0
    if (slope, intercept) == (1, 0):
        return stored
    return stored * np.float32(slope) + np.float32(intercept)


def _list_vois(attributes: Attributes, values: Levels) -> Iterator[Tone]:
    """The views that the file offers, in order of preference (PS3.3 C.11.2)."""
    if lut := _read_lut(attributes.get_item("VOILUTSequence")):
        yield Tone(lut.apply(values), 0, lut.top)
    function = attributes.get_code("VOILUTFunction")
    centres, widths = attributes.get_numbers("WindowCenter"), attributes.get_numbers("WindowWidth")
    for centre, width in zip(centres[:8], widths, strict=False):
        if function == "SIGMOID" and width > 0:
            yield Tone(np.tanh((values - np.float32(centre)) * np.float32(2 / width)), -1, 1)
        elif function == "LINEAR_EXACT" and width > 0:
            yield Tone(values, centre - width / 2, centre + width / 2)
        elif width > 1:
            yield Tone(values, centre - width / 2, centre + width / 2 - 1)


def _has_contrast(tone: Tone, grid: Pixels) -> bool:
    if not grid.size or tone.white <= tone.black:
        return False
    shown = np.sort(tone._replace(levels=tone.levels[grid[::7]]).scale(1))
    tail = shown.size // 50
    return bool(shown[-1 - tail] - shown[tail] >= LEAST_CONTRAST)


def _apply_presentation_lut(attributes: Attributes, layout: Layout, tone: Tone) -> Tone:
    # MONOCHROME1, the shape INVERSE and a falling LUT all ask for the same single inversion.
    lut = _read_lut(attributes.get_item("PresentationLUTSequence"))
    is_inverse = attributes.get_code("PresentationLUTShape") == "INVERSE"
    lut_inverts = lut is not None and lut.entries[0] > lut.entries[-1]
    if (layout.photometric == "MONOCHROME1" or is_inverse) and not lut_inverts:
        tone = tone.invert()
    if lut is None:
        return tone
    return Tone(lut._replace(first_input=0).apply(tone.scale(lut.entries.size - 1)), 0, lut.top)
