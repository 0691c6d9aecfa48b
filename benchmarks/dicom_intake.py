"""Images a second by C-STORE and STOW-RS, beside Orthanc, which only stores them.

    python -m benchmarks.dicom_intake [--images 40] [--rounds 3]

Both sync each image to the same disk before they answer. Every image is new, and the two take
turns at the same ones. Needs Linux, Orthanc with DICOMweb, dcmtk and the `test` extra.
"""

import argparse
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

import httpx2

from benchmarks.chests import PANEL, SMALL, Chests
from benchmarks.floor import measure_floor
from benchmarks.served import Served, serve
from benchmarks.tables import at_least, name_ratio, print_headings, print_row
from tests.pacs.inbound.support import dcmtk
from tests.pacs.orthanc import run_orthanc


def send_by_storescu(receiver, paths, *, nodelay=False):
    # dcmtk leaves Nagle's algorithm on unless told otherwise, which costs some receivers dearly.
    environment = os.environ | {"TCP_NODELAY": str(int(nodelay))}
    command = [dcmtk("storescu"), "127.0.0.1", str(receiver.dicom_port), *paths]
    subprocess.run(command, env=environment, check=True)


# How each sender sends, their number, and whether an image waits for the answer to the last.
WAYS = {
    "C-STORE": (send_by_storescu, 1, True),
    "C-STORE, TCP_NODELAY": (partial(send_by_storescu, nodelay=True), 1, True),
    "C-STORE, TCP_NODELAY, 4 senders": (partial(send_by_storescu, nodelay=True), 4, False),
    "STOW-RS, 1 a request": (Served.post_instances, 1, True),
    "STOW-RS, 10 a request": (partial(Served.post_instances, together=10), 1, False),
    "STOW-RS, 1 a request, 4 senders": (Served.post_instances, 4, False),
}


def measure(receiver, send, senders, paths):
    """Images a second, and the receiver's milliseconds of processor time for each."""
    cpu, started = receiver.cpu_seconds(), time.perf_counter()
    with ThreadPoolExecutor(senders) as threads:
        list(threads.map(partial(send, receiver), (paths[n::senders] for n in range(senders))))
    seconds = time.perf_counter() - started
    return len(paths) / seconds, 1000 * (receiver.cpu_seconds() - cpu) / len(paths)


def compare(ours, orthanc, images, rounds):
    folder, small = ours.folder, Chests(SMALL, bits=8)
    for receiver in (ours, orthanc):
        receiver.post_instances(small.write(folder, 5))
    print_headings(
        "image",
        "way",
        "images/s: cxr-triage / Orthanc",
        "ratio (target 1x)",
        "at the floor",
        "CPU ms an image",
    )
    for chests, files in ((small, images), (Chests(PANEL), max(4, images // 4))):
        floor = measure_floor(chests)
        for way, (send, senders, in_turn) in WAYS.items():
            figures = [], []
            for _ in range(rounds):
                paths = chests.write(folder, files)
                for receiver, runs in zip((ours, orthanc), figures, strict=True):
                    runs.append(measure(receiver, send, senders, paths))
            (rate, cpu), (their_rate, their_cpu) = (
                map(median, zip(*runs, strict=True)) for runs in figures
            )
            print_row(
                chests.name,
                way,
                f"{rate:.1f} / {their_rate:.1f}",
                at_least(rate / their_rate, 1),
                name_ratio(floor.best_rate(one_at_a_time=in_turn) / their_rate, 1),
                f"{cpu:.0f} / {their_cpu:.0f}",
            )
    key = {"Authorization": f"Bearer {ours.key}"}
    page = httpx2.get(f"{ours.url}/api/v1/cases?limit=1", headers=key, trust_env=False).json()
    judged = page["items"][0]
    assert judged["leaning"] and not judged["flags"], "These timings are not of the usual path."


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=40, help="a round; a quarter at full size")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with serve(dicom_caller="STORESCU") as ours, run_orthanc(callers=["STORESCU"]) as orthanc:
        theirs = Served(
            orthanc.pid, orthanc.url, dicom_port=orthanc.dicom_port, dicomweb_path="/dicom-web"
        )
        compare(ours, theirs, options.images, options.rounds)


if __name__ == "__main__":
    main()
