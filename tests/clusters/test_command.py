"""The command with the shipped network, on real chests."""

import json
from contextlib import closing

from fastapi.testclient import TestClient
from typer.testing import CliRunner

from cxr_triage.cli import build_cli
from cxr_triage.service import create_app
from tests.browser import session_headers
from tests.real import corpus_rows, needs_corpus


@needs_corpus
def test_real_chests_are_grouped_and_find_their_like(settings, monkeypatch):
    app = create_app(settings)
    with closing(app.state.record):
        client = TestClient(app, headers=session_headers(app, "admin"))
        labels = {}
        for row in corpus_rows("manifest.csv", "val")[::4]:
            case_id = client.post("/api/v1/cases", content=row["path"].read_bytes()).json()["id"]
            client.post(f"/api/v1/cases/{case_id}/reviews", json={"label": row["label"]})
            labels[case_id] = row["label"]
        monkeypatch.setenv("CXR_TRIAGE_DATA_DIR", str(settings.data_dir))
        cli = build_cli(["clusters"])
        assert "one centroid per class" in CliRunner().invoke(cli, ["clusters"]).stdout
        report = json.loads(CliRunner().invoke(cli, ["clusters", "--json"]).stdout)
        assert report["cases"] + sum(report["left_out"].values()) == len(labels)
        assert report["held_out"]["groups"]["accuracy"] > 0.6
        agree = [
            item["verdict"] == label
            for case_id, label in list(labels.items())[::4]
            for item in client.get(f"/api/v1/cases/{case_id}/similar").json()["items"]
        ]
    assert sum(agree) / len(agree) > 0.55  # Drawn at random, 0.4 would.
