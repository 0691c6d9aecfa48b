"""Remakes docs/viewer.png from the radiograph that `cxr-triage sample` gives.

python -m benchmarks.viewer_screenshot
"""

import subprocess
import tempfile
from pathlib import Path

import httpx2

from benchmarks.browsing import open_page, sign_in
from tests.browser import LAPTOP
from tests.servers import COMMAND, run_service

TARGET = Path(__file__).parents[1] / "docs" / "viewer.png"
MAX_BYTES = 400_000


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        data_dir = Path(folder, "data")
        sample = Path(subprocess.check_output([*COMMAND, "sample", folder], text=True).strip())
        with run_service(data_dir, CXR_TRIAGE_BLIND_SHARE="0") as service:
            headers = sign_in(data_dir, "Example Reader")
            with httpx2.Client(base_url=service.url, headers=headers, trust_env=False) as client:
                answer = client.post("/api/v1/cases", content=sample.read_bytes(), timeout=60)
            with open_page(service.url, headers, LAPTOP) as page:
                page.goto(f"/cases/{answer.raise_for_status().json()['id']}")
                page.wait_for_selector("#current[data-shown]")
                page.keyboard.press("h")
                page.wait_for_timeout(500)  # For the heat map.
                picture = page.screenshot()
    if len(picture) > MAX_BYTES:
        raise SystemExit(f"The screenshot has {len(picture):,} bytes, more than {MAX_BYTES:,}.")
    TARGET.write_bytes(picture)
    print(TARGET)


if __name__ == "__main__":
    main()
