"""DICOM bytes to a decision and its heat map, beside the usual stack, in each syntax and size.

python -m benchmarks.decision [--quick]
"""

import argparse

from pydicom import uid

from benchmarks.chests import LARGEST, PLATE, SMALL, name_size, real_dicom
from benchmarks.tables import at_least, median_ms, print_headings, print_row
from benchmarks.usual_stack import UsualStack
from cxr_triage.allocator import tune_allocator
from cxr_triage.imaging import read_radiograph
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


def compare(triage, usual, data, target):
    def ours():
        assessment = triage.assess(read_radiograph(data))
        return render_heat_map(assessment.saliency, assessment.extent, (INPUT_SIZE, INPUT_SIZE))

    ours_ms, usual_ms = median_ms(ours, lambda: usual.assess(data), rounds=3)
    return f"{ours_ms:.1f} / {usual_ms:.0f} ms, {at_least(usual_ms / ours_ms, target)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="uncompressed files only")
    syntaxes = list(SYNTAXES)[: 1 if parser.parse_args().quick else None]
    tune_allocator()
    triage, usual = Triage(load_bundle()), UsualStack()
    print_headings("cxr-triage / usual stack", "target", *map(name_size, SIZES))
    for name in syntaxes:
        target = 10 if name == "uncompressed" else 4
        files = (real_dicom(size, SYNTAXES[name]) for size in SIZES)
        print_row(name, f"{target}x", *(compare(triage, usual, data, target) for data in files))


if __name__ == "__main__":
    main()
