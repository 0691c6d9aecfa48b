from pathlib import Path

from pydantic import BaseModel


class PacsSettings(BaseModel):
    peers_file: Path | None = None
