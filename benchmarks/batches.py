"""A batch, from the start of its upload to its last result, beside the usual stack in a loop.

    python -m benchmarks.batches [--files 1000 10000] [--zip]

Each batch has a fresh server. At the end it times single cases while a batch is being judged.
"""

import argparse
import os
import tempfile
import time
import zipfile
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.chests import PANEL, SMALL, Chests, name_size
from benchmarks.served import serve
from benchmarks.tables import at_least, print_headings, print_row
from benchmarks.usual_server import UsualStore
from cxr_triage.batches.client import BatchClient

# A loop's rate does not depend on its length.
LOOP_FILES = 40


def time_usual_loop(chests):
    with tempfile.TemporaryDirectory() as name:
        store, paths = UsualStore(Path(name, "data")), chests.write(Path(name), LOOP_FILES)
        store.submit(chests.make())
        os.sync()
        started = time.perf_counter()
        for path in paths:
            store.submit(path.read_bytes())
        return len(paths) / (time.perf_counter() - started)


def write_zip(folder, chests, files):
    with zipfile.ZipFile(folder / "all.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number in range(files):
            archive.writestr(f"{number}.dcm", chests.make())
    return [folder / "all.zip"]


def run_batch(served, paths, meanwhile=lambda: time.sleep(0.2)):
    with closing(BatchClient(served.url, served.key, None)) as client:
        batch = client.send([(path, path.name) for path in paths], lambda _: None)
        while batch["status"] == "running":
            meanwhile()
            batch = client.get(batch["id"], limit=0)
    assert batch["judged"] == batch["total"], batch


def time_batch(chests, files, zipped):
    """Files a second, the server's processor ms for each, and its peak megabytes."""
    with serve() as served:
        folder = served.folder
        paths = write_zip(folder, chests, files) if zipped else chests.write(folder, files)
        os.sync()
        cpu, started = served.cpu_seconds(), time.perf_counter()
        run_batch(served, paths)
        rate = files / (time.perf_counter() - started)
        return rate, 1000 * (served.cpu_seconds() - cpu) / files, served.megabytes("VmHWM")


def time_overtaking(chests):
    def time_one(waits):
        time.sleep(0.1)
        waits += served.post_cases(chests, 1)

    idle, busy = [], []
    with serve() as served:
        for _ in range(15):
            time_one(idle)
        run_batch(served, chests.write(served.folder, 250), lambda: time_one(busy))
    alone, during = (1000 * median(waits) for waits in (idle, busy))
    print(f"\nA single case's median wait: {alone:.0f} ms alone, {during:.0f} ms during a batch.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, nargs="+", default=[1000], help="of the small size")
    parser.add_argument("--zip", action="store_true", help="one zip, in place of loose files")
    options = parser.parse_args()
    print_headings(
        "image",
        "files",
        "files/s: cxr-triage / usual",
        "ratio (target 10x)",
        "our CPU ms a file",
        "our peak MB",
    )
    for size, batches in ((SMALL, options.files), (PANEL, [min(100, *options.files)])):
        chests = Chests(size)
        usual = time_usual_loop(chests)
        for files in batches:
            rate, cpu, peak = time_batch(chests, files, options.zip)
            print_row(
                name_size(size),
                f"{files:,}",
                f"{rate:.1f} / {usual:.1f}",
                at_least(rate / usual, 10),
                f"{cpu:.0f}",
                f"{peak:.0f}",
            )
    time_overtaking(Chests(SMALL))


if __name__ == "__main__":
    main()
