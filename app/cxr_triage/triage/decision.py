"""The result for one radiograph, as the CLI prints it and the API returns it."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from cxr_triage import NOTICE

if TYPE_CHECKING:
    from cxr_triage.triage.network import ForwardPass

Label = Literal["normal", "pneumonia", "covid19"]
CLASSES: tuple[Label, ...] = get_args(Label)
CLASS_NAMES: dict[Label, str] = {
    "normal": "normal",
    "pneumonia": "pneumonia",
    "covid19": "COVID-19",
}


@dataclass(frozen=True, slots=True)
class Reason:
    """Why a radiograph was referred, and what its reader can do about it."""

    code: str
    message: str
    next_step: str


@dataclass(frozen=True, slots=True)
class Decision:
    """`leaning` and the figures are None for a picture that the model cannot judge."""

    decision: Literal["predict", "refer"]
    label: Label | None
    leaning: Label | None
    confidence: float | None
    reasons: tuple[Reason, ...]
    priority: Literal["high", "routine"]
    probabilities: dict[Label, float] | None
    distances: dict[Label, float] | None
    margin: float | None
    margin_threshold: float | None
    model_id: str

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        model_id = fields.pop("model_id")
        return {**fields, "model": {"id": model_id}, "notice": NOTICE}


@dataclass(frozen=True, slots=True)
class Assessment:
    """A decision with its evidence, all from one forward pass."""

    decision: Decision
    # Grad-CAM++ for `leaning` on the network's grid, from 0 to 1, and the part of the picture
    # that the grid covers, as fractions: left, top, right, bottom. None without a leaning.
    saliency: NDArray[np.float32] | None
    extent: tuple[float, float, float, float]
    # What the leaning was drawn from, for audits. None without a leaning.
    forward: ForwardPass | None = None
