"""Installs the wheel, and then the repository by its URL, each into a new environment.

Each must run `predict` and `serve` from outside the checkout, with no extra and so no torch. The
wheel is built from the files that docker/Dockerfile copies, and the URL gives the last commit.
Run it with the `test` extra: `make check-install`.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx2

from tests.real import pydicom_sample
from tests.servers import run_service

ROOT = Path(__file__).resolve().parents[1]
RADIOGRAPH = pydicom_sample("RG1_UNCR.dcm")
PAGES = ("/docs", "/sign-in", "/worklist", "/upload", "/dashboard", "/deliveries", "/admin/users")


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def build_wheel(folder):
    source = folder / "source"
    source.mkdir()
    for line in (ROOT / "docker/Dockerfile.dockerignore").read_text().splitlines():
        if line.startswith("!"):
            path = ROOT / line[1:]
            (shutil.copytree if path.is_dir() else shutil.copy)(path, source / path.name)
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", source, cwd=folder)
    shutil.rmtree(source)
    return next(folder.glob("*.whl"))


def check(requirement, folder):
    programs = folder / "environment/bin"
    run(sys.executable, "-m", "venv", programs.parent, cwd=folder)
    run(programs / "pip", "install", "--quiet", "--no-compile", requirement, cwd=folder)
    installed = json.loads(run(programs / "pip", "list", "--format=json", cwd=folder))
    assert not [package for package in installed if "torch" in package["name"]]

    result = json.loads(run(programs / "cxr-triage", "predict", "--json", RADIOGRAPH, cwd=folder))
    assert result["distances"].keys() == {"normal", "pneumonia", "covid19"}

    with run_service(folder / "data", command=[programs / "cxr-triage"], cwd=folder) as service:
        key = {"Authorization": re.search(r"Bearer cxr_[\w-]+", service.welcome)[0]}
        with httpx2.Client(base_url=service.url, headers=key, trust_env=False, timeout=60) as api:
            case = api.post("/api/v1/cases", content=RADIOGRAPH.read_bytes()).json()
            assert (case["decision"], case["model"]) == (result["decision"], result["model"])
            assert api.get(f"/api/v1/cases/{case['id']}/overlay.png").content[1:4] == b"PNG"
            for page in PAGES:
                html = api.get(page, follow_redirects=True).raise_for_status().text
                for asset in re.findall(r'"(/static[^"]+)"', html):
                    api.get(asset).raise_for_status()
    assert service.process.returncode == 0
    run(programs / "cxr-triage", "backup", folder / "backup", cwd=folder)


def main():
    for name in [n for n in os.environ if n == "PYTHONPATH" or n.startswith("CXR_TRIAGE_")]:
        del os.environ[name]
    for way in ("wheel", "git"):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            check(build_wheel(folder) if way == "wheel" else f"git+{ROOT.as_uri()}", folder)
        print(f"Installed from {way}: predict and serve work without torch.")


if __name__ == "__main__":
    main()
