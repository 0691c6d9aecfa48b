import hashlib
import os
from datetime import timedelta

import pytest

from cxr_triage.cases.images import ImageStore, name_of
from cxr_triage.database import now
from cxr_triage.errors import CxrTriageError
from tests.servers import every_store, free_port

DATA = bytes(range(256))
SHA256 = hashlib.sha256(DATA).hexdigest()

on_s3 = pytest.mark.parametrize("image_store_url", ["s3"], indirect=True)


@every_store
def test_one_process_sees_what_another_writes_damages_and_deletes(settings):
    one, other = ImageStore(settings), ImageStore(settings)
    assert other.list_folder(SHA256[:2]) == set()
    one.put(SHA256, DATA)
    assert other.get(SHA256) == DATA
    assert other.list_folder(SHA256[:2]) == {SHA256}
    assert abs(other.written_at(SHA256) - now()) < timedelta(minutes=1)

    one.write(name_of(SHA256), DATA[:-1])
    for _ in range(2):
        with pytest.raises(CxrTriageError, match="missing or damaged"):
            other.get(SHA256)
        one.delete(SHA256)
    assert (other.list_folder(SHA256[:2]), other.written_at(SHA256)) == (set(), None)


@every_store
def test_a_case_keeps_its_original(client, add_case):
    case = add_case(1)
    original = client.get(f"/api/v1/cases/{case['id']}/original").content
    assert hashlib.sha256(original).hexdigest() == case["image"]["sha256"]


@on_s3
def test_a_missing_bucket_or_a_wrong_secret_stops_the_start(settings, monkeypatch):
    with pytest.raises(CxrTriageError, match="bucket of s3://absent/x"):
        ImageStore(settings.model_copy(update={"image_store_url": "s3://absent/x"}))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(CxrTriageError, match="Forbidden"):
        ImageStore(settings)


@on_s3
def test_s3_uses_no_proxy_and_no_metadata_address(settings, monkeypatch):
    for name in ("no_proxy", "NO_PROXY", "AWS_EC2_METADATA_DISABLED"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    images = ImageStore(settings)
    images.put(SHA256, DATA)
    assert images.get(SHA256) == DATA
    assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
