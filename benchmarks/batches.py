"""What a file costs in a batch, beside the same intake in a plain loop and a loop of requests.

    python -m benchmarks.batches [--files 1000 10000] [--side 512]

Each row has a fresh server. At the end it times single cases while a batch is being judged.
"""

import argparse
import tempfile
import time
import zipfile
from contextlib import closing
from statistics import median

from benchmarks.served import radiograph_maker, serve
from cxr_triage.batches.client import BatchClient
from cxr_triage.cases.intake import Origin
from cxr_triage.service import open_record
from cxr_triage.settings import Settings

LOOP_FILES = 300


def report(way, files, seconds, cpu_seconds, peak=""):
    rate, cpu = files / seconds, 1000 * cpu_seconds / files
    print(f"| {way} | {files:,} | {rate:.1f} | {cpu:.1f} | {peak} |", flush=True)


def time_intake_loop(make):
    files = [make() for _ in range(LOOP_FILES)]
    with (
        tempfile.TemporaryDirectory() as name,
        closing(open_record(Settings(data_dir=name))) as record,
    ):
        record.intake.submit(make(), Origin("api", "benchmark"))
        cpu, started = time.process_time(), time.perf_counter()
        for data in files:
            record.intake.submit(data, Origin("api", "benchmark"))
        report(
            "intake in a loop, no server",
            len(files),
            time.perf_counter() - started,
            time.process_time() - cpu,
        )


def time_served(way, files, served, send):
    cpu, started = served.cpu_seconds(), time.perf_counter()
    send()
    seconds, peak = time.perf_counter() - started, f"{served.megabytes('VmHWM'):.0f}"
    report(way, files, seconds, served.cpu_seconds() - cpu, peak)


def write_files(folder, make, files, zipped):
    if zipped:
        with zipfile.ZipFile(
            folder / "all.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive:
            for number in range(files):
                archive.writestr(f"{number}.dcm", make())
        return [folder / "all.zip"]
    paths = [folder / f"{number}.dcm" for number in range(files)]
    for path in paths:
        path.write_bytes(make())
    return paths


def run_batch(served, paths, meanwhile=lambda: time.sleep(0.2)):
    key = served.client.headers["Authorization"].split()[1]
    with closing(BatchClient(str(served.client.base_url), key, None)) as client:
        batch = client.send([(path, path.name) for path in paths], lambda _: None)
        while batch["status"] == "running":
            meanwhile()
            batch = client.get(batch["id"], limit=0)
    assert batch["judged"] == batch["total"], batch


def time_batch(make, files, zipped):
    with serve() as served:
        paths = write_files(served.folder, make, files, zipped)
        way = "batch, one zip" if zipped else "batch, loose files"
        time_served(way, files, served, lambda: run_batch(served, paths))


def time_overtaking(make):
    def time_one(waits):
        time.sleep(0.2)
        data, started = make(), time.perf_counter()
        served.post_case(data)
        waits.append(1000 * (time.perf_counter() - started))

    idle, busy = [], []
    with serve() as served:
        for _ in range(20):
            time_one(idle)
        run_batch(served, write_files(served.folder, make, 1000, False), lambda: time_one(busy))
    print(
        f"\nA single case, median: {median(idle):.0f} ms alone, {median(busy):.0f} during a batch."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--side", type=int, default=512, help="in pixels, of 16 bits")
    options = parser.parse_args()
    make = radiograph_maker(options.side)
    print("| way | files | files/s | CPU ms a file | peak MB |\n|---|---|---|---|---|")
    time_intake_loop(make)
    with serve() as served:
        files = [make() for _ in range(LOOP_FILES)]
        time_served(
            "requests in a loop", len(files), served, lambda: list(map(served.post_case, files))
        )
    for files in options.files:
        for zipped in (False, True):
            time_batch(make, files, zipped)
    time_overtaking(make)


if __name__ == "__main__":
    main()
