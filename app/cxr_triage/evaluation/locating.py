"""Find the file that a manifest means, though the manifest was written on another machine."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath


class Locator:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def locate(self, text: str) -> Path:
        """The path as written, unless no file is there and just one can be meant."""
        path = self._folder / text.replace("\\", "/")
        if _exists(path):
            return path
        windows = PureWindowsPath(text)
        # Of an absolute path, the longest end that lies beside the manifest.
        starts = range(1, len(windows.parts)) if windows.anchor else [0]
        return next(filter(None, (self._find(windows.parts[start:]) for start in starts)), path)

    def _find(self, parts: Sequence[str]) -> Path | None:
        path = self._folder
        for part in parts:
            names = [part] if _exists(path / part) else self._list(path).get(_loosely(part), [])
            if len(names) != 1:
                return None
            path /= names[0]
        return path

    def _list(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings[folder] = defaultdict(list)
            with suppress(OSError):
                for child in folder.iterdir():
                    listing[_loosely(child.name)].append(child.name)
        return self._listings[folder]


def _loosely(name: str) -> str:
    """Windows and macOS ignore letter case, and macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name.casefold())


def _exists(path: Path) -> bool:
    # A name too long or a locked folder is that one file's fault, named when it is read.
    with suppress(OSError):
        return path.exists()
    return False
