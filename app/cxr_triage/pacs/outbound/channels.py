"""Sending to, and testing, a destination of any kind. Each kind's libraries load on first use."""

from cxr_triage.cases.images import ImageStore
from cxr_triage.pacs.outbound import fhir, mllp, webhook
from cxr_triage.pacs.outbound.destinations import Destination
from cxr_triage.pacs.outbound.dicom import stow
from cxr_triage.pacs.outbound.report import Report


def send(destination: Destination, report: Report, images: ImageStore) -> None:
    """Returns once the peer has accepted the report. Raises PeerError."""
    if destination.kind == "fhir":
        fhir.send(destination, report)
    elif destination.kind == "hl7":
        mllp.send(destination, report)
    elif destination.kind == "webhook":
        webhook.send(destination, report)
    else:
        from cxr_triage.pacs.outbound.dicom import cstore
        from cxr_triage.pacs.outbound.dicom.objects import build_objects

        objects = build_objects(report, images.get(report.case.sha256), destination.objects)
        if destination.kind == "stow":
            stow.store(destination, objects)
        else:
            cstore.store(destination, objects)


def probe(destination: Destination) -> str:
    """What an exchange that holds no patient data showed. Raises PeerError."""
    if destination.kind == "fhir":
        return fhir.probe(destination)
    if destination.kind == "hl7":
        return mllp.probe(destination)
    if destination.kind == "webhook":
        return webhook.probe(destination)
    if destination.kind == "stow":
        return stow.probe(destination)
    from cxr_triage.pacs.outbound.dicom import cstore

    return cstore.probe(destination)
