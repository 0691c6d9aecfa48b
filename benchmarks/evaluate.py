"""Time `cxr-triage evaluate` on a manifest, and the reading of manifests of growing size.

python benchmarks/evaluate.py MANIFEST... [--split NAMES]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cxr_triage.evaluation.manifest import read_manifest


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for count in (10_000, 100_000):
            manifest = Path(scratch, f"{count}.csv")
            rows = (f"images/{i}.dcm,normal,test,p{i // 2}\n" for i in range(count))
            manifest.write_text("path,label,split,patient\n" + "".join(rows))
            start = time.perf_counter()
            read_manifest(manifest)
            print(f"Reading {count:,} rows: {time.perf_counter() - start:.2f} s")

        start = time.perf_counter()
        command = ["cxr-triage", "evaluate", *sys.argv[1:], "--out", scratch]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        print(f"The whole command: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
