"""Radiograph -> Decision, with NumPy and the inference runtime alone."""

from cxr_triage.triage.bundle import Bundle, BundleError, load_bundle
from cxr_triage.triage.decision import CLASS_NAMES, CLASSES, Assessment, Decision, Label, Reason
from cxr_triage.triage.saliency import render_overlay
from cxr_triage.triage.triage import Triage

__all__ = [
    "CLASSES",
    "CLASS_NAMES",
    "Assessment",
    "Bundle",
    "BundleError",
    "Decision",
    "Label",
    "Reason",
    "Triage",
    "load_bundle",
    "render_overlay",
]
