"""A batch, from the start of its upload to its last result, beside the usual stack in a loop.

    python -m benchmarks.batches [--quick] [--zip]

Each batch has a fresh server. The largest needs 22 GB of free disk. At the end it times single
cases while a batch is being judged.
"""

import argparse
import multiprocessing
import tempfile
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.chests import PANEL, SMALL, Chests
from benchmarks.floor import measure_floor
from benchmarks.memory import MAX_GROWTH_MB
from benchmarks.served import serve
from benchmarks.tables import at_least, mark, name_ratio, print_headings, print_row
from cxr_triage.batches.client import BatchClient

# Size, bits, and the files in each batch. Most small exports have 8 bits, and take half the disk.
BATCHES = ((SMALL, 8, (1000, 10_000)), (PANEL, 16, (100,)))
# A loop's rate does not depend on its length.
LOOP_FILES = 40


def time_usual_loop(chests):
    """In a process of its own, so that it has the allocator's and PyTorch's defaults."""
    with tempfile.TemporaryDirectory() as name:
        paths = chests.write(Path(name), 1 + LOOP_FILES)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(run_usual_loop, Path(name, "data"), *paths).result()


def run_usual_loop(folder, first, *paths):
    from benchmarks.usual_server import UsualStore

    store = UsualStore(folder)
    store.submit(first.read_bytes())
    started = time.perf_counter()
    for path in paths:
        store.submit(path.read_bytes())
    return len(paths) / (time.perf_counter() - started)


def write_zip(path, chests, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number in range(files):
            archive.writestr(f"{number}.dcm", chests.make())
    return path


def connect(served):
    return closing(BatchClient(served.url, served.key, None))


def wait_for(client, batch, meanwhile=lambda: time.sleep(0.1)):
    while batch["status"] == "running":
        meanwhile()
        batch = client.get(batch["id"], limit=0)
    assert batch["judged"] == batch["total"], batch


def time_batch(chests, files, zipped):
    """Files a second, the server's processor ms for each, and its peak megabytes."""
    with serve() as served, connect(served) as client:
        archive = zipped and write_zip(served.folder / "all.zip", chests, files)
        cpu, started = served.cpu_seconds(), time.perf_counter()
        if archive:
            wait_for(client, client.send([(archive, archive.name)], lambda _: None))
        else:
            wait_for(client, served.post_batch(chests, files))
        rate = files / (time.perf_counter() - started)
        return rate, 1000 * (served.cpu_seconds() - cpu) / files, served.megabytes("VmHWM")


def time_overtaking(chests):
    def time_one(waits):
        time.sleep(0.1)
        waits += served.post_cases(chests, 1)

    idle, busy = [], []
    with serve() as served, connect(served) as client:
        for _ in range(15):
            time_one(idle)
        wait_for(client, served.post_batch(chests, 400), lambda: time_one(busy))
    alone, during = (1000 * median(waits) for waits in (idle, busy))
    print(f"\nA single case's median wait: {alone:.0f} ms alone, {during:.0f} ms during a batch.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a tenth of the files")
    parser.add_argument("--zip", action="store_true", help="one zip, in place of loose files")
    options = parser.parse_args()
    print_headings(
        "image",
        "files",
        "files/s: cxr-triage / usual",
        "ratio (target 10x)",
        "at the floor",
        "our CPU ms a file",
        f"our peak MB (at most {MAX_GROWTH_MB} more for more files)",
    )
    for size, bits, batches in BATCHES:
        chests, peaks = Chests(size, bits), []
        usual, best = time_usual_loop(chests), measure_floor(chests).best_rate(one_at_a_time=False)
        for files in (files // 10 if options.quick else files for files in batches):
            rate, cpu, peak = time_batch(chests, files, options.zip)
            peaks.append(peak)
            print_row(
                chests.name,
                f"{files:,}",
                f"{rate:.1f} / {usual:.1f}",
                at_least(rate / usual, 10),
                name_ratio(best / usual, 10),
                f"{cpu:.0f}",
                mark(f"{peak:.0f}", peak - peaks[0] <= MAX_GROWTH_MB),
            )
    time_overtaking(Chests(SMALL))


if __name__ == "__main__":
    main()
