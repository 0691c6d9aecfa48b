import pytest

from tests.batches.support import ROUTE, radiographs


@pytest.mark.parametrize("headers", [b'name="file"', b"name=image; filename*=UTF-8''a.dcm"])
def test_a_radiograph_sent_with_no_file_name_is_not_dropped(client, finish_work, headers):
    first, second = radiographs(2).values()
    parts = [(b'name="note"', b"hello"), (headers, first), (b"name=files; filename=b", second)]
    form = b"".join(b"--cut\r\nContent-Disposition: form-data; %b\r\n\r\n%b\r\n" % p for p in parts)
    response = client.post(
        ROUTE,
        content=form + b"--cut--\r\n",
        headers={"Content-Type": "multipart/form-data; boundary=cut"},
    )
    finish_work()
    batch = client.get(response.headers["Location"]).json()
    assert (batch["total"], batch["judged"]) == (2, 2)
    assert client.get(f"/api/v1/cases/{batch['files'][0]['case_id']}/original").content == first
