"""A sender for each of the service's doors, for `faults`."""

import threading
import time
from collections import Counter
from functools import cache
from io import BytesIO

import cv2
import httpx2
import numpy as np
from pydicom import dcmread
from pynetdicom import AE

from cxr_triage.accounts.cookies import SESSION
from cxr_triage.accounts.keys import create_key
from cxr_triage.accounts.principal import Role
from cxr_triage.accounts.sessions import csrf_token, start_session
from cxr_triage.accounts.tables import User
from cxr_triage.imaging import read_radiograph
from tests.radiographs import dicom_bytes
from tests.real import pydicom_sample

# With the number of images that each is sent at once.
DOORS = {"api": 1, "batch": 20, "upload": 20, "stow": 4, "cstore": 4, "fetch": 1}
SIDE = 320
GIVE_UP_SECONDS = 600


class RefusedError(Exception):
    pass


@cache
def _real_chest():
    pixels = read_radiograph(pydicom_sample("RG1_UNCR.dcm").read_bytes()).pixels
    return cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def uid_of(number):
    return f"2.25.{number + 1}"


def make_image(number):
    """One real chest, under noise that makes it this patient's own."""
    noise = np.random.default_rng(number).integers(-2, 3, (SIDE, SIDE))
    return dicom_bytes(
        (_real_chest() + noise).clip(0, 255).astype(np.uint8),
        SOPInstanceUID=uid_of(number),
        StudyInstanceUID=f"{uid_of(number)}.1",
        PatientID=f"FAULT-{number}",
        PatientName=f"FAULT-{number}^Synthetic",
        AccessionNumber=f"FAULT-{number}",
    )


class Doors:
    def __init__(self, site, database):
        with database.writing() as session:
            key = create_key(session, "sender", Role.INTEGRATION, actor="faults")
            user = User(name="uploader", login="uploader", role=Role.RADIOLOGIST)
            session.add(user)
            session.flush()
            secret = start_session(session, user, site.settings)
        self.as_program = {"Authorization": f"Bearer {key}"}
        self.as_browser = {"Cookie": f"{SESSION}={secret}", "X-CSRF-Token": csrf_token(secret)}
        url = f"http://127.0.0.1:{site.http_port}"
        self.http = httpx2.Client(base_url=url, trust_env=False, timeout=120)
        self.dicom_port = site.dicom_port
        # By each image's number, its case's id where the door tells it.
        self.acknowledged = {}
        self.refusals = Counter()
        self.giving_up = threading.Event()
        self._counting = threading.Lock()

    def send(self, door, numbers):
        left = {number: make_image(number) for number in numbers}
        deadline = time.monotonic() + GIVE_UP_SECONDS
        while left and not self.giving_up.is_set():
            assert time.monotonic() < deadline, f"{door} refuses for good: {self.refusals}"
            try:
                for number, case_id in getattr(self, f"_by_{door}")(dict(left)):
                    self.acknowledged[number] = case_id
                    del left[number]
            except (RefusedError, httpx2.TransportError) as error:
                cause = error if isinstance(error, RefusedError) else "no answer"
                with self._counting:
                    self.refusals[f"{door} {cause}"] += 1
            if left:
                time.sleep(0.5)

    def close(self):
        self.http.close()

    def _post(self, path, headers=None, **body):
        response = self.http.post(path, headers=headers or self.as_program, **body)
        if not response.is_success:
            is_problem = "problem" in response.headers.get("content-type", "")
            raise RefusedError(f"{response.status_code} {is_problem and response.json()['code']}")
        return response.json()

    def _by_api(self, images):
        for number, data in images.items():
            yield number, self._post("/api/v1/cases", content=data)["id"]

    def _by_batch(self, images, headers=None):
        files = [("files", (f"FAULT-{number}.dcm", data)) for number, data in images.items()]
        self._post("/api/v1/batches", headers, files=files)
        return dict.fromkeys(images).items()

    def _by_upload(self, images):
        return self._by_batch(images, self.as_browser)

    def _by_stow(self, images):
        start = b"--between\r\nContent-Type: application/dicom\r\n\r\n"
        body = b"".join(start + data + b"\r\n" for data in images.values()) + b"--between--\r\n"
        kind = 'multipart/related; type="application/dicom"; boundary=between'
        headers = self.as_program | {"Content-Type": kind, "Accept": "application/dicom+json"}
        answer = self._post("/dicomweb/studies", headers, content=body)
        stored = {item["00081155"]["Value"][0] for item in answer["00081199"]["Value"]}
        return [(number, None) for number in images if uid_of(number) in stored]

    def _by_cstore(self, images):
        datasets = {number: dcmread(BytesIO(data)) for number, data in images.items()}
        sender, first = AE("SENDER"), next(iter(datasets.values()))
        sender.add_requested_context(first.SOPClassUID, first.file_meta.TransferSyntaxUID)
        association = sender.associate("127.0.0.1", self.dicom_port, ae_title="CXR_TRIAGE")
        try:
            for number, dataset in datasets.items():
                try:
                    status = association.send_c_store(dataset).get("Status")
                except RuntimeError:  # The association is not, or no longer, established.
                    status = None
                if status != 0:
                    raise RefusedError("no answer" if status is None else f"0x{status:04X}")
                yield number, None
        finally:
            association.release()

    def _by_fetch(self, images):
        for number in images:
            study = {"study_instance_uid": f"{uid_of(number)}.1"}
            items = self._post("/api/v1/fetches", json=study)["items"]
            (item,) = (item for item in items if item["sop_instance_uid"] == uid_of(number))
            if not item["case"]:
                raise RefusedError(item["cause"]["code"])
            yield number, item["case"]["id"]
