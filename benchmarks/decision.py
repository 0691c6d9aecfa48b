"""DICOM bytes to a decision and its heat map, beside the usual stack, in each syntax and size.

python -m benchmarks.decision [--quick]
"""

import argparse
import statistics
import time

import cv2
import numpy as np
import pydicom
from pydicom import uid

from benchmarks.usual_stack import UsualStack
from cxr_triage.allocator import tune_allocator
from cxr_triage.imaging import read_radiograph
from cxr_triage.triage import Triage, load_bundle
from cxr_triage.triage.preprocessing import INPUT_SIZE
from cxr_triage.triage.saliency import render_heat_map
from tests.radiographs import dicom_bytes
from tests.real import pydicom_sample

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
# Columns and rows: a small export, the sample's own size, and the largest detector.
SIZES = [(1024, 1024), (1841, 1955), (5000, 5000)]


def real_dicom(size, syntax=uid.ExplicitVRLittleEndian, **tags):
    """pydicom-data's chest radiograph at this size, with its own window."""
    source = pydicom.dcmread(pydicom_sample("RG1_UNCR.dcm"))
    pixels = cv2.resize(source.pixel_array, size, interpolation=cv2.INTER_LINEAR)
    shift = source.BitsStored - 8 if syntax == uid.JPEGBaseline8Bit else 0
    return dicom_bytes(
        (pixels >> shift).astype(np.uint8 if shift else np.uint16),
        syntax=syntax,
        BitsStored=source.BitsStored - shift,
        PhotometricInterpretation=source.PhotometricInterpretation,
        WindowCenter=int(source.WindowCenter) >> shift,
        WindowWidth=int(source.WindowWidth) >> shift,
        **tags,
    )


def median_ms(*works, rounds=5, seconds=0.25):
    """The median time of each work. They take turns, so that a busy spell falls on all."""
    times = [[] for _ in works]
    for _ in range(rounds):
        for work, taken in zip(works, times, strict=True):
            end = time.perf_counter() + seconds
            while (start := time.perf_counter()) < end:
                work()
                taken.append(time.perf_counter() - start)
    return [1000 * statistics.median(taken) for taken in times]


def compare(triage, usual, data):
    def ours():
        assessment = triage.assess(read_radiograph(data))
        return render_heat_map(assessment.saliency, assessment.extent, (INPUT_SIZE, INPUT_SIZE))

    ours_ms, usual_ms = median_ms(ours, lambda: usual.assess(data))
    return f"{ours_ms:.1f} / {usual_ms:.0f} ms, **{usual_ms / ours_ms:.1f}x**"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="uncompressed files only")
    syntaxes = list(SYNTAXES)[: 1 if parser.parse_args().quick else None]
    tune_allocator()
    triage, usual = Triage(load_bundle()), UsualStack()
    print("| ours / usual stack |", " | ".join(f"{c} x {r}" for c, r in SIZES), "|")
    print("|---" * (1 + len(SIZES)) + "|")
    for name in syntaxes:
        cells = (compare(triage, usual, real_dicom(size, SYNTAXES[name])) for size in SIZES)
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
