"""The server's resident memory and the installed size, beside the usual stack's.

python -m benchmarks.footprint
"""

import re
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks.chests import PANEL, Chests, name_size
from benchmarks.served import serve, serve_usual
from benchmarks.tables import at_most, print_headings, print_row

ROOT = Path(__file__).resolve().parents[1]
USUAL = ("fastapi", "uvicorn[standard]", "pydicom", "pillow", "timm", "grad-cam")
DECODERS = ("pyjpegls", "pylibjpeg[openjpeg,rle]", "python-gdcm")
TO_JUDGE = ("imagecodecs", "onnxruntime", "opencv-python-headless", "pydicom", "simplejpeg")
FOR_STATISTICS = ("matplotlib", "scikit-learn", "scipy")
FOR_A_GPU = re.compile("nvidia-|cuda-|triton")


def measure_memory(server):
    chests = Chests(PANEL)
    with server() as served:
        sizes = [served.megabytes()]
        for cases, clients in ((12, 1), (48, 32)):
            served.post_cases(chests, cases, clients)
            sizes.append(served.megabytes("VmHWM"))
        return sizes


def measure_packages(requirements):
    """The megabytes of each, and of all that they require, as installed here without bytecode."""
    waiting, seen, sizes = [Requirement(text) for text in requirements], set(), {}
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        package = metadata.distribution(name)
        sizes[name] = sum(file.size or 0 for file in package.files) / 1e6
        for extra in ("", *requirement.extras):
            if (name, extra) not in seen:
                seen.add((name, extra))
                needs = map(Requirement, package.requires or ())
                waiting += [r for r in needs if not r.marker or r.marker.evaluate({"extra": extra})]
    return sizes


def measure_folder(name):
    files = (path for path in (ROOT / name).rglob("*") if path.suffix != ".pyc")
    return sum(path.stat().st_size for path in files if path.is_file()) / 1e6


def print_sizes(name, ours, usual, target):
    print_row(name, f"{ours:,.0f}", f"{usual:,.0f}", f"{target}x", at_most(ours / usual, target))


def main():
    print_headings("MB", "cxr-triage", "usual stack", "target", "ratio")
    image = name_size(PANEL)
    names = ("resident, idle", f"peak, {image}, 1 client", f"peak, {image}, 32 clients")
    for row in zip(names, measure_memory(serve), measure_memory(serve_usual), strict=True):
        print_sizes(*row, 0.25)

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    own = sum(map(measure_folder, ("app", "migrations", "models/default")))
    ours = own + sum(measure_packages(project["dependencies"]).values())
    lean = [r for r in project["dependencies"] if Requirement(r).name not in FOR_STATISTICS]
    usual = measure_packages([*USUAL, *DECODERS])
    usual["weights"] = (ROOT / "models/default/weights.safetensors").stat().st_size / 1e6
    print_sizes("installed", ours, sum(usual.values()), 0.1)
    without = own + sum(measure_packages(lean).values())
    name = "for comparison: ours less SciPy, scikit-learn and Matplotlib"
    print_row(name, f"{without:,.0f}", "", "", f"{without / sum(usual.values()):.3f}x")
    on_a_cpu = sum(size for name, size in usual.items() if not FOR_A_GPU.match(name))
    print_sizes("installed, less the packages for a GPU", ours, on_a_cpu, 0.1)
    floor = sum(measure_packages(TO_JUDGE).values())
    print_sizes("our floor: the packages that decode and judge", floor, on_a_cpu, 0.1)


if __name__ == "__main__":
    main()
