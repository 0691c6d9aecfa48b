"""Images a second by C-STORE and STOW-RS, beside Orthanc, which only stores them.

    python -m benchmarks.dicom_intake [--images 60] [--rounds 3]

Both sync each image to the same disk before they answer. Every image is new, and the two take
turns at the same ones. Needs Linux, Orthanc with DICOMweb, dcmtk and the `test` extra.
"""

import argparse
import os
import re
import subprocess
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

import cv2
import httpx2

from cxr_triage.imaging import read_full_depth
from tests.pacs.inbound.support import RELATED, dcmtk, related
from tests.pacs.orthanc import run_orthanc
from tests.radiographs import dicom_bytes
from tests.real import pydicom_sample
from tests.servers import free_port, run_service

SIZES = {"1024 x 1024, 8 bits": (1024, 8), "3000 x 3000, 16 bits": (3000, 16)}
_serial_numbers = count()


@dataclass
class Receiver:
    pid: int
    dicom_port: int
    web: httpx2.Client

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def send_by_storescu(receiver, paths, *, nodelay=False):
    # dcmtk leaves Nagle's algorithm on unless told otherwise, which costs some receivers dearly.
    environment = os.environ | {"TCP_NODELAY": str(int(nodelay))}
    command = [dcmtk("storescu"), "127.0.0.1", str(receiver.dicom_port), *paths]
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


def write_images(folder, picture, side, bits, images):
    """A real chest, so that the network runs, with a corner that makes each image another."""
    pixels = cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA)
    pixels = (pixels >> (16 - bits)).astype(f"u{bits // 8}")
    window = {"WindowCenter": 2 ** (bits - 1), "WindowWidth": 2**bits}
    paths = [folder / f"{number}.dcm" for number in range(images)]
    for path in paths:
        serial = next(_serial_numbers)
        for bit in range(16):
            pixels[:16, 16 * bit : 16 * bit + 16] = (serial >> bit & 1) << (bits - 2)
        path.write_bytes(dicom_bytes(pixels, PatientID=f"PID-{serial}", **window))
    os.sync()
    return paths


def measure(receiver, send, senders, paths):
    """Images a second, and the receiver's milliseconds of processor time for each."""
    cpu, started = receiver.cpu_seconds(), time.perf_counter()
    with ThreadPoolExecutor(senders) as threads:
        list(threads.map(partial(send, receiver), (paths[n::senders] for n in range(senders))))
    seconds = time.perf_counter() - started
    return len(paths) / seconds, 1000 * (receiver.cpu_seconds() - cpu) / len(paths)


def compare(ours, orthanc, folder, images, rounds):
    source = pydicom_sample("RG1_UNCR.dcm")
    full = read_full_depth(source.read_bytes())
    picture = cv2.normalize(full.pixels, None, 0, 65535, cv2.NORM_MINMAX)
    for receiver in (ours, orthanc):
        send_by_stow(receiver, write_images(folder, picture, 1024, 8, 5))
    print("| image | way | cxr-triage, /s | Orthanc, /s | ratio | CPU ms: cxr-triage | Orthanc |")
    print("|---|---|---|---|---|---|---|")
    for size, (side, bits) in SIZES.items():
        for way, (send, senders) in WAYS.items():
            figures = defaultdict(list)
            for _ in range(rounds):
                paths = write_images(
                    folder, picture, side, bits, images if bits == 8 else images // 3
                )
                for receiver in (ours, orthanc):
                    figures[receiver.pid].append(measure(receiver, send, senders, paths))
            (rate, cpu), (their_rate, their_cpu) = (
                map(median, zip(*runs, strict=True)) for runs in figures.values()
            )
            print(
                f"| {size} | {way} | {rate:.1f} | {their_rate:.1f} | {rate / their_rate:.2f} "
                f"| {cpu:.0f} | {their_cpu:.0f} |",
                flush=True,
            )
    judged = ours.web.get(ours.web.base_url.join("/api/v1/cases?limit=1")).json()["items"][0]
    assert judged["leaning"] and not judged["flags"], "These timings are not of the usual path."


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=60, help="a round; a third at full size")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        peers = folder / "peers.toml"
        peers.write_text(f'[listener]\nport = {port}\n[[callers]]\nae_title = "STORESCU"\n')
        client = partial(httpx2.Client, trust_env=False, timeout=120)
        with (
            run_service(folder / "data", CXR_TRIAGE_PEERS_FILE=str(peers)) as service,
            run_orthanc(callers=["STORESCU"]) as orthanc,
        ):
            key = {"Authorization": re.search(r'(Bearer \S+)"', service.welcome)[1]}
            compare(
                Receiver(
                    service.process.pid,
                    port,
                    client(base_url=f"{service.url}/dicomweb", headers=key),
                ),
                Receiver(orthanc.pid, orthanc.dicom_port, client(base_url=orthanc.dicomweb_url)),
                folder,
                options.images,
                options.rounds,
            )


if __name__ == "__main__":
    main()
