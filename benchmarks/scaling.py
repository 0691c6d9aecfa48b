"""Time and memory of `evaluate`, `calibrate` and `denoise` on some studies, and ten times them.

    python -m benchmarks.scaling [MANIFEST] [--rows 700]

Rows are drawn from every split, since only the cost is of interest. The manifest is a CSV with
`path` and `label`; by default that of ../shared/data.
"""

import argparse
import csv
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.tables import at_most, print_headings, print_row
from tests.real import CORPUS
from tests.servers import COMMAND

# A few hundred studies cannot support the default bounds, and would be refused.
OPTIONS = {
    "evaluate": (),
    "calibrate": ("--referral-rate", "0.3"),
    # The costlier of its two kinds of features.
    "denoise": ("--features", "imagenet"),
}


def measure(command, rows):
    """Seconds and peak megabytes."""
    with tempfile.TemporaryDirectory() as name:
        manifest = Path(name, "manifest.csv")
        with manifest.open("w", newline="") as file:
            csv.writer(file).writerows([("path", "label"), *rows])
        arguments = [*COMMAND, command, manifest, "--out", f"{name}/out", *OPTIONS[command]]
        started = time.perf_counter()
        process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        assert process.returncode == 0, f"`{command}` failed."
        return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("manifest", type=Path, nargs="?", default=CORPUS / "manifest.csv")
    parser.add_argument("--rows", type=int, default=700)
    options = parser.parse_args()
    folder, few = options.manifest.resolve().parent, options.rows
    with options.manifest.open() as file:
        rows = [(folder / row["path"], row["label"]) for row in csv.DictReader(file)]
    rows = random.Random(0).sample(rows, 10 * few)
    print_headings(
        "command", f"{few:,} studies", f"{10 * few:,}", "time (target 12x)", "memory (target 12x)"
    )
    for command in OPTIONS:
        small, large = measure(command, rows[:few]), measure(command, rows)
        cells = ("{:.0f} s, {:.0f} MB".format(*figures) for figures in (small, large))
        ratios = (at_most(more / less, 12) for less, more in zip(small, large, strict=True))
        print_row(f"`{command}`", *cells, *ratios)


if __name__ == "__main__":
    main()
