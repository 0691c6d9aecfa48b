"""`cxr-triage predict` on one file in a new process, beside the usual stack as a script.

python -m benchmarks.predict
"""

import json
import subprocess
from functools import partial

from benchmarks.served import OURS, launch_usual
from benchmarks.tables import at_least, median_ms, print_headings, print_row
from tests.real import pydicom_sample


def run(*command):
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    assert json.loads(output)["leaning"], output


def main():
    file = pydicom_sample("RG1_UNCR.dcm")
    ours, usual = median_ms(
        partial(run, *OURS, "predict", "--json", file),
        partial(run, *launch_usual("benchmarks.usual_stack"), file),
        rounds=3,
    )
    print_headings("cxr-triage, s", "usual stack, s", "ratio (target 8x)")
    print_row(f"{ours / 1000:.2f}", f"{usual / 1000:.2f}", at_least(usual / ours, 8))


if __name__ == "__main__":
    main()
