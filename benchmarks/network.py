"""A decision from decoded pixels, beside the bare network on its runtime.

python -m benchmarks.network
"""

from functools import partial

from benchmarks.chests import LARGEST, PLATE, SMALL, name_size, real_dicom
from benchmarks.tables import at_most, median_ms, print_headings, print_row
from cxr_triage.allocator import tune_allocator
from cxr_triage.imaging import read_radiograph
from cxr_triage.triage import Triage, load_bundle
from cxr_triage.triage.preprocessing import frame_picture


def main():
    tune_allocator()
    triage = Triage(load_bundle())
    print_headings("image", "decision, ms", "bare network, ms", "ratio (target 1.3x)")
    for size in (SMALL, PLATE, LARGEST):
        radiograph = read_radiograph(real_dicom(size))
        assert triage.assess(radiograph).decision.leaning, "A gate spared the network."
        framed = frame_picture(radiograph.pixels).pixels
        ours, bare = median_ms(
            partial(triage.assess, radiograph), partial(triage.network.run, framed)
        )
        print_row(name_size(size), f"{ours:.2f}", f"{bare:.2f}", at_most(ours / bare, 1.3))


if __name__ == "__main__":
    main()
