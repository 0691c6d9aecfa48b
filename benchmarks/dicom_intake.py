"""Images a second by C-STORE and STOW-RS, beside Orthanc, which only stores them.

    python -m benchmarks.dicom_intake [--images 60] [--rounds 3]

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
from typing import NamedTuple

import httpx2

from benchmarks.chests import PANEL, SMALL, Chests
from benchmarks.served import Served, serve
from benchmarks.tables import at_least, print_headings, print_row
from tests.pacs.inbound.support import RELATED, dcmtk, related
from tests.pacs.orthanc import run_orthanc


class Receiver(NamedTuple):
    served: Served
    web: httpx2.Client


def send_by_storescu(receiver, paths, *, nodelay=False):
    # dcmtk leaves Nagle's algorithm on unless told otherwise, which costs some receivers dearly.
    environment = os.environ | {"TCP_NODELAY": str(int(nodelay))}
    command = [dcmtk("storescu"), "127.0.0.1", str(receiver.served.dicom_port), *paths]
    subprocess.run(command, env=environment, check=True)


def send_by_stow(receiver, paths, *, together=1):
    for start in range(0, len(paths), together):
        body = related(*(path.read_bytes() for path in paths[start : start + together]))
        response = receiver.web.post("studies", content=body, headers={"Content-Type": RELATED})
        assert response.status_code == 200, response.text


WAYS = {
    "C-STORE": (send_by_storescu, 1),
    "C-STORE, TCP_NODELAY": (partial(send_by_storescu, nodelay=True), 1),
    "C-STORE, TCP_NODELAY, 4 senders": (partial(send_by_storescu, nodelay=True), 4),
    "STOW-RS, 1 a request": (send_by_stow, 1),
    "STOW-RS, 10 a request": (partial(send_by_stow, together=10), 1),
    "STOW-RS, 1 a request, 4 senders": (send_by_stow, 4),
}


def measure(receiver, send, senders, paths):
    """Images a second, and the receiver's milliseconds of processor time for each."""
    cpu, started = receiver.served.cpu_seconds(), time.perf_counter()
    with ThreadPoolExecutor(senders) as threads:
        list(threads.map(partial(send, receiver), (paths[n::senders] for n in range(senders))))
    seconds = time.perf_counter() - started
    return len(paths) / seconds, 1000 * (receiver.served.cpu_seconds() - cpu) / len(paths)


def compare(ours, orthanc, images, rounds):
    folder, small = ours.served.folder, Chests(SMALL, bits=8)
    for receiver in (ours, orthanc):
        send_by_stow(receiver, small.write(folder, 5))
    print_headings(
        "image", "way", "images/s: cxr-triage / Orthanc", "ratio (target 1x)", "CPU ms an image"
    )
    for chests, files in ((small, images), (Chests(PANEL), images // 3)):
        for way, (send, senders) in WAYS.items():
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
                f"{cpu:.0f} / {their_cpu:.0f}",
            )
    judged = ours.web.get(ours.web.base_url.join("/api/v1/cases?limit=1")).json()["items"][0]
    assert judged["leaning"] and not judged["flags"], "These timings are not of the usual path."


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=60, help="a round; a third at full size")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    client = partial(httpx2.Client, trust_env=False, timeout=120)
    with serve(dicom_caller="STORESCU") as ours, run_orthanc(callers=["STORESCU"]) as orthanc:
        theirs = Served(orthanc.pid, orthanc.dicomweb_url, dicom_port=orthanc.dicom_port)
        key = {"Authorization": f"Bearer {ours.key}"}
        compare(
            Receiver(ours, client(base_url=f"{ours.url}/dicomweb", headers=key)),
            Receiver(theirs, client(base_url=theirs.url)),
            options.images,
            options.rounds,
        )


if __name__ == "__main__":
    main()
