"""DICOM bytes to a decision and its heat map, beside the usual stack, in each syntax and size.

python -m benchmarks.decision [--quick]
"""

import argparse

import numpy as np
from pydicom import uid

from benchmarks.chests import LARGEST, PLATE, SMALL, name_size, real_dicom
from benchmarks.tables import at_least, median_ms, print_headings, print_row
from benchmarks.usual_stack import UsualStack
from cxr_triage.allocator import tune_allocator
from cxr_triage.imaging import read_radiograph
from cxr_triage.imaging.dicom.file import parse_file
from cxr_triage.imaging.dicom.pixel_data import decode_frame, read_layout
from cxr_triage.imaging.frame import count_halvings
from cxr_triage.triage import Triage, load_bundle
from cxr_triage.triage.preprocessing import INPUT_SIZE
from cxr_triage.triage.saliency import render_heat_map

SYNTAXES = {
    "uncompressed": uid.ExplicitVRLittleEndian,
    "deflated": uid.DeflatedExplicitVRLittleEndian,
    "RLE": uid.RLELossless,
    "JPEG baseline": uid.JPEGBaseline8Bit,
    "JPEG lossless": uid.JPEGLosslessSV1,
    "JPEG-LS": uid.JPEGLSLossless,
    "JPEG 2000": uid.JPEG2000Lossless,
    "HTJ2K": uid.HTJ2KLossless,
}
SIZES = (SMALL, PLATE, LARGEST)


def time_decoder(data):
    file = parse_file(data)
    layout = read_layout(file.attributes, file.syntax)
    halvings = count_halvings(layout.rows, layout.columns)
    return median_ms(lambda: decode_frame(file, file.pixels, layout, halvings), rounds=3)[0]


def compare(triage, usual, data):
    def ours():
        assessment = triage.assess(read_radiograph(data))
        return render_heat_map(assessment.saliency, assessment.extent, (INPUT_SIZE, INPUT_SIZE))

    return median_ms(ours, lambda: usual.assess(data), rounds=3)


def print_floors(triage, misses):
    blank = np.zeros((INPUT_SIZE, INPUT_SIZE), np.uint8)
    [network] = median_ms(lambda: triage.network.run(blank))
    print()
    print_headings("of the misses", "decoder alone, ms", "bare network, ms", "ratio at that floor")
    for name, decoder, usual in misses:
        print_row(name, f"{decoder:.1f}", f"{network:.1f}", f"{usual / (decoder + network):.1f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="uncompressed files only")
    syntaxes = list(SYNTAXES)[: 1 if parser.parse_args().quick else None]
    tune_allocator()
    triage, usual = Triage(load_bundle()), UsualStack()
    print_headings("cxr-triage / usual stack", "target", *map(name_size, SIZES))
    misses = []
    for name in syntaxes:
        target, cells = 10 if name == "uncompressed" else 4, []
        for size in SIZES:
            data = real_dicom(size, SYNTAXES[name])
            ours, theirs = compare(triage, usual, data)
            cells.append(f"{ours:.1f} / {theirs:.0f} ms, {at_least(theirs / ours, target)}")
            if theirs / ours < target:
                misses.append((f"{name}, {name_size(size)}", time_decoder(data), theirs))
        print_row(name, f"{target}x", *cells)
    if misses:
        print_floors(triage, misses)


if __name__ == "__main__":
    main()
