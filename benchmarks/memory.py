"""The server's resident memory over many distinct full-size DICOM cases.

    python -m benchmarks.memory [--cases 2000] [--side 3000] [--clients 4]

Half are sent raw and half as forms. Exits 1 unless memory stays under 400 MB and flat. Stored
originals are deleted as it goes, since 2,000 would take 36 GB.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.served import radiograph_maker, serve

LIMIT_MB = 400
# Between the medians of the second and the last quarter of the run.
MAX_GROWTH_MB = 20
STEPS = 40


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--side", type=int, default=3000, help="in pixels, of 16 bits")
    parser.add_argument("--clients", type=int, default=4)
    options = parser.parse_args()
    make, each, sizes = radiograph_maker(options.side), max(1, options.cases // STEPS), []
    with serve() as served, ThreadPoolExecutor(options.clients) as clients:
        print(f"| cases | resident MB |\n|---|---|\n| 0 | {served.megabytes():.0f} |")
        for step in range(1, STEPS + 1):
            list(clients.map(lambda n: served.post_case(make(), as_form=n % 2), range(each)))
            sizes.append(served.megabytes())
            if step % 5 == 0:
                print(f"| {step * each} | {sizes[-1]:.0f} |", flush=True)
            for original in served.folder.glob("data/originals/??/*"):
                original.unlink()
        peak = served.megabytes("VmHWM")
    quarter = STEPS // 4
    growth = median(sizes[-quarter:]) - median(sizes[quarter : 2 * quarter])
    print(f"\nPeak {peak:.0f} MB. Growth from the second quarter to the last: {growth:+.0f} MB.")
    raise SystemExit(peak >= LIMIT_MB or growth > MAX_GROWTH_MB)


if __name__ == "__main__":
    main()
