"""The Store Instances Response Module (PS3.18 annex I), as DICOM JSON or XML."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from fastapi import Response
from pydicom.datadict import dictionary_VR, keyword_dict, keyword_for_tag

from cxr_triage.errors import CxrTriageError
from cxr_triage.pacs.inbound.instances import Outcome, choose_status, write_comment

JSON, XML = "application/dicom+json", "application/dicom+xml"
_XML_NAMESPACE = "http://dicom.nema.org/PS3.19/models/NativeDICOM"

DicomJson = dict[str, dict[str, Any]]


class Entry(NamedTuple):
    """An instance's item, and the sequence that it belongs in."""

    sequence: str
    item: DicomJson

    @classmethod
    def of(cls, outcome: Outcome) -> Entry:
        # Some devices write letters in a UID, and their senders look for it as they wrote it.
        sop_class, sop_instance = (
            [uid] if uid and re.fullmatch(r"[!-~]{1,64}", uid) else [] for uid in outcome.uids[:2]
        )
        names = {"ReferencedSOPClassUID": sop_class, "ReferencedSOPInstanceUID": sop_instance}
        if not isinstance(error := outcome.result, CxrTriageError):
            return cls("ReferencedSOPSequence", _encode(**names, RetrieveURL=[]))
        why = _encode(FailureReason=[choose_status(error)], ErrorComment=[write_comment(error)])
        if sop_class and sop_instance:
            return cls("FailedSOPSequence", dict(sorted((_encode(**names) | why).items())))
        return cls("OtherFailuresSequence", why)


def build_response(entries: Sequence[Entry], accept: str) -> Response:
    sequences: dict[str, list[DicomJson]] = {}
    for entry in entries:
        sequences.setdefault(entry.sequence, []).append(entry.item)
    status = 409 if "ReferencedSOPSequence" not in sequences else 202 if len(sequences) > 1 else 200
    # Retrieve URL must be present, and is empty where nothing can be retrieved.
    module = _encode(RetrieveURL=[], **sequences)
    if "dicom+xml" in accept.lower() and "json" not in accept.lower():
        root = _add_xml(Element("NativeDicomModel", xmlns=_XML_NAMESPACE), module)
        return Response(tostring(root, "utf-8", xml_declaration=True), status, media_type=XML)
    return Response(json.dumps(module), status, media_type=JSON)


def _encode(**values: list[Any]) -> DicomJson:
    """Not through a Dataset, which would refuse to echo a UID that breaks the rules."""
    tags = sorted((keyword_dict[keyword], value) for keyword, value in values.items())
    return {
        f"{tag:08X}": {"vr": dictionary_VR(tag)} | ({"Value": value} if value else {})
        for tag, value in tags
    }


def _add_xml(parent: Element, dataset: DicomJson) -> Element:
    for tag, element in dataset.items():
        names = {"tag": tag, "vr": element["vr"], "keyword": keyword_for_tag(int(tag, 16))}
        attribute = SubElement(parent, "DicomAttribute", names)
        for number, value in enumerate(element.get("Value", ()), 1):
            if element["vr"] == "SQ":
                _add_xml(SubElement(attribute, "Item", number=str(number)), value)
            else:
                SubElement(attribute, "Value", number=str(number)).text = str(value)
    return parent
