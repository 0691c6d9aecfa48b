"""What every image becomes, whatever form it was saved in."""

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Header:
    """Facts from a DICOM header. Each is None where the file does not say."""

    sop_class_uid: str | None = None
    sop_instance_uid: str | None = None
    series_instance_uid: str | None = None
    study_instance_uid: str | None = None
    accession_number: str | None = None
    studied_at: datetime | None = None
    patient_id: str | None = None
    issuer_of_patient_id: str | None = None
    patient_name: str | None = None
    birth_date: date | None = None
    sex: str | None = None
    age_years: float | None = None
    modality: str | None = None
    body_part: str | None = None
    view_position: str | None = None
    for_processing: bool | None = None
    device: str | None = None


@dataclass(frozen=True, slots=True)
class Radiograph:
    """The picture as a reader sees it (bone is bright), with its header.

    `pixels` is the whole picture in its own proportions, and may be reduced by area;
    `rows` and `columns` give its size in the file.
    """

    pixels: NDArray[np.uint8]
    rows: int
    columns: int
    media_type: str
    # Share of pixels whose hue departs from the picture's own tint: 0 for any grey image.
    coloured_share: float = 0.0
    header: Header = field(default_factory=Header)


class FullDepth(NamedTuple):
    """The picture at its size in the file, bone bright, with the window to open it in.

    The window runs from black at `centre - width / 2` to white at `centre + width / 2`.
    """

    pixels: NDArray[np.uint16]
    centre: float
    width: float
