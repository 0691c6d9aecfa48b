"""What the model must not judge: anything but a fair adult frontal chest radiograph.

The header decides where it speaks, and the pixels where it does not.
"""

import re

import cv2
import numpy as np
from numpy.typing import NDArray

from cxr_triage.imaging.radiograph import Header, Radiograph
from cxr_triage.triage.decision import Reason
from cxr_triage.triage.density import ChestDistribution
from cxr_triage.triage.network import PICTURE_KINDS, Evidence
from cxr_triage.triage.referral import Thresholds

ADULT_AGE = 16
MIN_SIDE = 128
MAX_ASPECT_RATIO = 2.5
MAX_COLOURED_SHARE = 0.1
# Exposure, in grey levels of 255 and shares of the frame.
MIN_CONTRAST = 24
MAX_CLIPPED_SHARE = 0.6

# Radiography, and the modalities that say only how a picture was captured (PS3.3 C.7.3.1.1.1).
_POSSIBLE_MODALITIES = {"CR", "DX", "DR", "RG", "XR", "OT", "SC"}
_LATERAL_VIEWS = re.compile(r"^(LL|RL|LLD|RLD|LLO|RLO|LAO|RAO|LPO|RPO)$|LAT|OBL|DECUB")
# Body Part Examined is often local wording, so only a term known to be elsewhere counts.
_OTHER_BODY_PARTS = re.compile(
    r"ABDOMEN|ABDOMENPELVIS|ANKLE|ARM|BREAST|CALCANEUS|CLAVICLE|COCCYX|[CTLS]{1,2}SPINE|SPINE|ELBOW"
    r"|EXTREMITY|FACE|FEMUR|FINGER|FOOT|FOREARM|HAND|HEAD|HIP|HUMERUS|JAW|KNEE|LEG|NECK|PATELLA"
    r"|PELVIS|SCAPULA|SHOULDER|SKULL|THIGH|THUMB|TIBIA|TOE|WRIST"
)

_SEND_FRONTAL = "Read it without the model, or send the study's frontal chest view."
_GATES = {
    "not_a_radiograph": ("This is not a radiograph.", "Check that the right image was sent."),
    "other_body_part": ("This does not show the whole chest.", _SEND_FRONTAL),
    "lateral_view": ("This is a lateral or oblique view, not a frontal one.", _SEND_FRONTAL),
    "child": (
        "This appears to be a child's chest, and the model knows only adults.",
        "Read it without the model, as a paediatric radiograph.",
    ),
    "inverted": (
        "The grey scale is inverted: bone is dark.",
        "Invert it in the viewer, and check how the sender exports images.",
    ),
    "rotated": (
        "The chest is not upright.",
        "Rotate it in the viewer, and check how the sender exports images.",
    ),
    "unfamiliar_picture": (
        "This is unlike the chest radiographs that the model knows.",
        "Check that the right image was sent, and read it without the model.",
    ),
    "for_processing": (
        "This is the detector's raw image (FOR PROCESSING), which is not fit to read.",
        "Send the image FOR PRESENTATION.",
    ),
    "blank": ("The image is blank.", "Send the image again, or repeat the exposure."),
    "badly_exposed": (
        "The image is too dark, too bright or too flat to judge.",
        "Try another window in the viewer; repeat the exposure if the lungs do not show.",
    ),
    "too_small": (
        f"The image is smaller than {MIN_SIDE} pixels on a side.",
        "Send the image at its full size.",
    ),
}
GATES = {code: Reason(code, *words) for code, words in _GATES.items()}


def check_header(header: Header) -> Reason | None:
    if header.modality and header.modality.upper() not in _POSSIBLE_MODALITIES:
        return GATES["not_a_radiograph"]
    if _OTHER_BODY_PARTS.fullmatch(re.sub("[^A-Z]", "", (header.body_part or "").upper())):
        return GATES["other_body_part"]
    view = (header.view_position or "").upper()
    # "PA AND LAT" names the examination, not this image.
    if _LATERAL_VIEWS.search(view) and not re.search(r"\b(PA|AP)\b", view):
        return GATES["lateral_view"]
    if header.age_years is not None and header.age_years < ADULT_AGE:
        return GATES["child"]
    return GATES["for_processing"] if header.for_processing else None


def check_quality(radiograph: Radiograph, framed: NDArray[np.uint8]) -> Reason | None:
    shorter, longer = sorted((radiograph.rows, radiograph.columns))
    if shorter < MIN_SIDE:
        return GATES["too_small"]
    if radiograph.coloured_share > MAX_COLOURED_SHARE:
        return GATES["not_a_radiograph"]
    below = cv2.calcHist([framed], [0], None, [256], [0, 256]).ravel().cumsum() / framed.size
    darkest, brightest = np.searchsorted(below, [0.01, 0.99])
    if brightest - darkest <= 2:
        return GATES["blank"]
    if brightest - darkest < MIN_CONTRAST or max(below[3], 1 - below[251]) > MAX_CLIPPED_SHARE:
        return GATES["badly_exposed"]
    return GATES["unfamiliar_picture"] if longer > MAX_ASPECT_RATIO * shorter else None


def frontal_chest_log_odds(picture_logits: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(picture_logits[:, 0] - np.logaddexp.reduce(picture_logits[:, 1:], axis=1))


def check_picture(
    evidence: Evidence, header: Header, chests: ChestDistribution, thresholds: Thresholds
) -> Reason | None:
    """Gate one picture by what the network sees in it."""
    logits = evidence.picture_logits.copy()
    if header.age_years is not None:
        logits[:, PICTURE_KINDS.index("child")] = -np.inf
    if frontal_chest_log_odds(logits)[0] < thresholds.frontal_chest_log_odds:
        return GATES[PICTURE_KINDS[1 + int(logits[0, 1:].argmax())]]
    if chests.mahalanobis(evidence.picture_features)[0] > thresholds.chest_distance:
        return GATES["unfamiliar_picture"]
    return None
