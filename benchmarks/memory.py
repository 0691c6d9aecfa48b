"""The server's resident memory over many distinct full-size DICOM cases.

    python -m benchmarks.memory [--cases 2000] [--side 3000] [--clients 32 ...]

Half are sent raw and half as forms. Stored originals are deleted as it goes, to spare the disk.
"""

import argparse
from statistics import median

from benchmarks.chests import Chests
from benchmarks.served import serve
from benchmarks.tables import mark, print_headings, print_row

LIMIT_MB = 400
# Between the medians of the second and the last quarter of the run.
MAX_GROWTH_MB = 20
STEPS_A_QUARTER = 5


def measure(chests, cases, clients):
    each = max(1, cases // (4 * STEPS_A_QUARTER))
    with serve() as served:

        def take_step():
            served.post_cases(chests, each, clients, with_forms=True)
            served.delete_originals()
            return served.megabytes()

        idle = served.megabytes()
        quarters = [median(take_step() for _ in range(STEPS_A_QUARTER)) for _ in range(4)]
        growth, peak = quarters[3] - quarters[1], served.megabytes("VmHWM")
    print_row(
        clients,
        f"{4 * STEPS_A_QUARTER * each:,}",
        f"{idle:.0f}",
        ", ".join(f"{size:.0f}" for size in quarters),
        mark(f"{growth:+.0f}", growth <= MAX_GROWTH_MB),
        mark(f"{peak:.0f}", peak < LIMIT_MB),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--side", type=int, default=3000, help="in pixels, of 16 bits")
    parser.add_argument("--clients", type=int, nargs="+", default=[32])
    options = parser.parse_args()
    print_headings(
        "clients",
        "cases",
        "idle MB",
        "median MB in each quarter",
        f"from the second to the last (at most {MAX_GROWTH_MB})",
        f"peak MB (under {LIMIT_MB})",
    )
    for clients in options.clients:
        measure(Chests((options.side, options.side)), options.cases, clients)


if __name__ == "__main__":
    main()
