from itertools import count

from sqlalchemy import select

from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.triage import CLASSES
from tests.doubles import NARROW_MARGIN, assessment
from tests.radiographs import chest, dicom_bytes


def assess_by_script(triage, radiograph):
    """`wary` refers everything, `reckless` clears everything, and any other bundle is right."""
    name, model_id = triage.bundle.calibration.thresholds.guarantee, triage.bundle.id
    leaning = "normal" if name == "reckless" else CLASSES[radiograph.pixels[0, 0]]
    return assessment(leaning, *[NARROW_MARGIN] * (name == "wary"), model_id=model_id)


class Ward:
    def __init__(self, client):
        self.client = client
        self.seeds = count()

    def picture(self, truth):
        """Its first pixel is its class."""
        pixels = chest(next(self.seeds), 128, 128)
        pixels[0, 0] = CLASSES.index(truth)
        return pixels

    def receive(self, pixels, *, read=True, **tags):
        data = dicom_bytes(pixels, **{"PatientID": f"P{next(self.seeds)}", **tags})
        case = self.client.post("/api/v1/cases", content=data).raise_for_status().json()
        if read:
            review = {"label": CLASSES[pixels[0, 0]]}
            self.client.post(f"/api/v1/cases/{case['id']}/reviews", json=review).raise_for_status()
        return case

    def fill(self, cases=12):
        return [self.receive(self.picture(CLASSES[number % 3])) for number in range(cases)]

    def find_serving(self):
        return self.receive(self.picture("normal"), read=False)["model"]["id"]


def list_changes(database):
    events = select(AuditEvent.actor, AuditEvent.action).where(AuditEvent.action.like("model.%"))
    with database.reading() as session:
        return [tuple(event) for event in session.execute(events.order_by(AuditEvent.id))]
