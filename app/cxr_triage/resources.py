"""Where the folders that ship with the package are."""

from pathlib import Path
from typing import Literal


def resource_dir(name: Literal["models", "migrations"]) -> Path:
    """Inside the package in a wheel, and at the top of the repository in a checkout."""
    package = Path(__file__).resolve().parent
    packaged = package / name
    return packaged if packaged.is_dir() else package.parents[1] / name
