"""Stand-ins for the model, for tests that are about what happens to its decisions."""

import numpy as np

from cxr_triage.triage import CLASSES, Assessment, Decision, Reason

NARROW_MARGIN = Reason("narrow_margin", "About as close to two classes.", "Read the radiograph.")
NOT_A_CHEST = Reason("not_a_chest", "Not a frontal chest radiograph.", "Check what was sent.")


def assessment(leaning="normal", *reasons, priority=None, model_id="scripted"):
    """A prediction; with reasons, a referral; with no leaning, a picture it cannot judge."""

    def figures(own, others):
        return leaning and {name: own if name == leaning else others for name in CLASSES}

    decision = Decision(
        decision="refer" if reasons else "predict",
        label=None if reasons else leaning,
        leaning=leaning,
        confidence=leaning and 0.9,
        reasons=reasons,
        priority=priority or ("routine" if leaning in ("normal", None) else "high"),
        probabilities=figures(0.9, 0.05),
        distances=figures(2.0, 6.0),
        margin=leaning and 4.0,
        margin_threshold=leaning and 1.5,
        model_id=model_id,
    )
    saliency = np.linspace(0, 1, 49, dtype=np.float32).reshape(7, 7) if leaning else None
    return Assessment(decision, saliency, (0.0, 0.0, 1.0, 1.0))


class ScriptedTriage:
    """Answers every radiograph with `answer`, which a test may change at any time."""

    def __init__(self):
        self.answer = assessment()

    def assess(self, radiograph):
        return self.answer
