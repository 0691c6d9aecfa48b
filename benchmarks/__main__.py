"""Times each interface beside its peer, and rewrites the tables of docs/performance.md.

    python -m benchmarks [ROW...] [--dry-run]

Needs Linux and the `bench` extra; `dicom_intake` also needs Orthanc with DICOMweb, and dcmtk.
"""

import argparse
import os
import platform
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/performance.md"
# Each is a module here, whose output is its section of the page.
USUAL = (
    "decision",
    "network",
    "post",
    "batches",
    "dicom_intake",
    "predict",
    "footprint",
    "floor",
    "region",
    "training",
)
SLOW = ("memory", "pages", "scaling")
# A usual row that hangs is interrupted, so that an unattended run still reaches the others.
MAX_ROW_SECONDS = 600
# PyTorch's threads spin for each other, so a busy machine can slow the peer a hundredfold.
MAX_OTHER_CORES = 0.5
# Each side is timed with its own defaults, whatever the shell has.
TUNING = re.compile(r"MALLOC_.*|.*_NUM_THREADS")


def describe_machine():
    facts = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", facts)
    vectors = "with" if "avx512f" in facts else "without"  # The network's speed turns on it.
    return (
        f"{time.strftime('%Y-%m-%d')}: {len(os.sched_getaffinity(0))} cores of "
        f"{model[1] if model else platform.machine()} {vectors} AVX-512, "
        f"Python {platform.python_version()}"
    )


def busy_seconds():
    """Of the whole machine: the user, nice and system columns."""
    ticks = Path("/proc/stat").read_text().split()[1:4]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def run_row(row):
    """Its section, or None if it failed. A process of its own leaves the next row nothing."""
    print(f"\n## {row}\n", flush=True)
    os.sync()  # The last row's writes and deletions would slow this one's syncs.
    before, busy, lines = os.times(), busy_seconds(), []
    command = [sys.executable, "-u", "-m", f"benchmarks.{row}"]
    environment = {name: text for name, text in os.environ.items() if not TUNING.fullmatch(name)}
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        deadline = threading.Timer(MAX_ROW_SECONDS, process.send_signal, [signal.SIGINT])
        deadline.daemon = True
        if row in USUAL:
            deadline.start()
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
        deadline.cancel()
    if process.returncode:
        return None
    after = os.times()
    seconds, own = after.elapsed - before.elapsed, sum(after[:4]) - sum(before[:4])
    others = max(0, busy_seconds() - busy - own) / seconds
    note = f"Measured on {describe_machine()}. Other programs used {others:.1f} cores meanwhile."
    if others > MAX_OTHER_CORES:
        note += " **The machine was busy: do not trust these figures.**"
    print(f"\n{note} It took {seconds:.0f} s.")
    return f"{''.join(lines).strip()}\n\n{note}\n"


def rewrite(row, section):
    start, end = f"<!-- {row} -->\n", f"<!-- /{row} -->"
    head, rest = PAGE.read_text().split(start)
    PAGE.write_text(f"{head}{start}{section}{rest[rest.index(end) :]}")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    names = f"by default {', '.join(USUAL)}; only by name {', '.join(SLOW)}"
    parser.add_argument("rows", nargs="*", metavar="ROW", help=names)
    parser.add_argument("--dry-run", action="store_true", help="leave the page as it is")
    options = parser.parse_args()
    if unknown := set(options.rows) - {*USUAL, *SLOW}:
        parser.error(f"no row is called {', '.join(sorted(unknown))}: {names}")
    rows, failed, started = options.rows or USUAL, [], time.monotonic()
    if homeless := [row for row in rows if f"<!-- /{row} -->" not in PAGE.read_text()]:
        raise SystemExit(f"{PAGE.name} has no place for {', '.join(homeless)}.")
    for row in rows:
        if (section := run_row(row)) is None:
            failed.append(row)
        elif not options.dry_run:
            rewrite(row, section)
    print(f"\nIn all, {(time.monotonic() - started) / 60:.1f} minutes.")
    if failed:
        raise SystemExit(f"Failed, and left as they were on the page: {', '.join(failed)}")


if __name__ == "__main__":
    main()
