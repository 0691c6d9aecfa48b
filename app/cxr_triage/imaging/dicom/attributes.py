"""The values of a data set. One that is absent, empty or malformed says nothing."""

import math
import re
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.charset import decode_bytes
from pydicom.datadict import keyword_dict
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_sequence
from pydicom.valuerep import PN_DELIMS, TEXT_VR_DELIMS

from cxr_triage.imaging.frame import Pixels
from cxr_triage.imaging.limits import MeteredFile

# The standard's longest value among those read, a name, has 194 characters.
MAX_TEXT_BYTES = 4096
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Attributes:
    def __init__(self, dataset: Dataset, little_endian: bool) -> None:
        self._elements: dict[int, Any] = {int(tag): element for tag, element in dataset.items()}
        encodings = dataset.original_character_set
        self._encodings = [encodings] if isinstance(encodings, str) else list(encodings)
        self.little_endian = little_endian

    def get_bytes(self, keyword: str) -> bytes:
        element = self._elements.get(keyword_dict[keyword])
        if not isinstance(element, RawDataElement) or not element.value:
            return b""
        # Half of an identifier would name someone else.
        return element.value if len(element.value) == element.length else b""

    def get_text(self, keyword: str) -> str | None:
        value = self.get_bytes(keyword)
        if not value or len(value) > MAX_TEXT_BYTES:
            return None
        delimiters = PN_DELIMS if keyword == "PatientName" else TEXT_VR_DELIMS
        text = decode_bytes(value, self._encodings, delimiters)
        return CONTROL_CHARACTERS.sub(" ", text).strip() or None

    def get_codes(self, keyword: str) -> list[str]:
        values = (self.get_text(keyword) or "").upper().split("\\")
        return [code for value in values if (code := value.strip())]

    def get_code(self, keyword: str) -> str | None:
        return next(iter(self.get_codes(keyword)), None)

    def get_numbers(self, keyword: str) -> list[float]:
        """The values of a decimal or integer string."""
        try:
            # Some devices write the decimal comma of their locale.
            numbers = [float(value.replace(",", ".")) for value in self.get_codes(keyword)]
        except ValueError:
            return []
        return numbers if all(map(math.isfinite, numbers)) else []

    def get_number(self, keyword: str) -> float | None:
        return next(iter(self.get_numbers(keyword)), None)

    def get_words(self, keyword: str) -> Pixels:
        """The values of a 16-bit binary element, as unsigned."""
        value = self.get_bytes(keyword)
        return np.frombuffer(value, "<u2" if self.little_endian else ">u2", len(value) // 2)

    def get_word(self, keyword: str) -> int | None:
        words = self.get_words(keyword)
        return int(words[0]) if words.size else None

    def get_item(self, keyword: str) -> Attributes | None:
        """The first item of a sequence."""
        element = self._elements.get(keyword_dict[keyword])
        if element is None or not element.value:
            return None
        items = element.value
        if isinstance(element, RawDataElement):
            file = MeteredFile(items)
            implicit = element.is_implicit_VR or element.VR == "UN"
            items = read_sequence(file, implicit, self.little_endian, len(items), self._encodings)
        return Attributes(items[0], self.little_endian) if items else None
