import re

import pytest

from cxr_triage.errors import CxrTriageError
from cxr_triage.triage.bundle import NETWORK, THRESHOLDS
from tests.bundles import vary_bundle
from tests.lifecycle.support import list_changes


def list_roles(command):
    return dict(re.findall(r"^ *([0-9a-f]{16}) +(\w+)", command("models", "list").stdout, re.M))


@pytest.mark.every_database
def test_only_a_proven_candidate_is_promoted_and_a_rollback_undoes_it(
    ward, record, command, tmp_path
):
    first, able = ward.find_serving(), vary_bundle(tmp_path / "able")
    command("models", "add", able.folder)
    assert list_roles(command) == {first: "serving", able.id: "candidate"}
    assert "Too few cases to tell" in command("models", "compare").stdout
    with pytest.raises(CxrTriageError, match="Nothing was promoted"):
        command("models", "promote")

    ward.fill()
    with pytest.raises(CxrTriageError, match="Nothing was promoted"):
        command("models", "promote", vary_bundle(tmp_path / "reckless").folder)
    assert ward.find_serving() == first

    assert f"Promoted {able.id}" in command("models", "promote").stdout
    assert ward.find_serving() == able.id
    assert list_roles(command) == {first: "previous", able.id: "serving"}
    drift = ward.client.get("/api/v1/dashboard").json()["drift"]
    assert (drift["model_id"], drift["devices"][0]["period"]["cases"]) == (able.id, 1)

    command("models", "rollback")
    assert ward.find_serving() == first
    with pytest.raises(CxrTriageError, match="No bundle served before"):
        command("models", "rollback")
    actions = ("added", *["compared"] * 4, "promoted", "rolled_back")
    assert list_changes(record.database) == [
        ("service", "model.installed"),
        *(("cli", f"model.{action}") for action in actions),
    ]


def test_what_cannot_serve_is_refused_with_the_cause(record, command, tmp_path):
    damaged = vary_bundle(tmp_path / "damaged").folder
    (damaged / THRESHOLDS).write_text("{}")
    refusals = {
        ("add", damaged): "does not match its hash",
        ("add", vary_bundle(tmp_path / "odd", files={NETWORK: b"?"}).folder): "cannot run here",
        ("add", tmp_path): "has no manifest.json",
        ("add", "xyz"): "neither a folder nor the id",
        ("compare", record.bundle.id[:6]): "is the serving bundle",
        ("promote",): "There is no candidate",
        ("withdraw",): "There is no candidate",
    }
    for arguments, cause in refusals.items():
        with pytest.raises(CxrTriageError, match=cause):
            command("models", *arguments)
    assert list_roles(command) == {record.bundle.id: "serving"}
