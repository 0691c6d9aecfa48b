from datetime import timedelta
from itertools import islice

import pytest

from cxr_triage.lifecycle import jobs, shadow
from cxr_triage.lifecycle.roles import read_state
from tests.bundles import vary_bundle


def count_shadowed(record):
    state = read_state(record.database)
    with record.database.reading() as session:
        return shadow.count_shadowed(session, state)


@pytest.mark.every_database
def test_the_candidate_judges_new_cases_later_and_changes_none(
    ward, record, command, tmp_path, monkeypatch
):
    monkeypatch.setattr(shadow, "LATEST_COMMIT", timedelta())
    ward.receive(ward.picture("pneumonia"))
    command("models", "add", vary_bundle(tmp_path / "able").folder)
    truths = ("normal", "normal", "covid19", "covid19")
    cases = [ward.receive(ward.picture(truth), read=False) for truth in truths]
    record.images.delete(cases[0]["image"]["sha256"])
    assert count_shadowed(record) == ({}, 4)

    shadow.run_shadow(record.intake.triage, lambda judge, some: map(judge, islice(some, 2)))
    assert count_shadowed(record) == ({("referred", "normal"): 1}, 3)
    jobs.shadow.run(record)

    assert count_shadowed(record) == ({("referred", "normal"): 1, ("referred", "covid19"): 2}, 1)
    assert "the candidate predicts 100.0%" in command("models", "list").stdout
    assert [ward.client.get(f"/api/v1/cases/{case['id']}").json() for case in cases] == cases


class TestWithABlindSample:
    @pytest.fixture
    def settings(self, settings, tmp_path):
        able = vary_bundle(tmp_path / "able").folder
        return settings.model_copy(update={"bundle": able, "blind_share": 1})

    def test_a_case_is_counted_only_once_it_has_been_read(self, ward, record, command, tmp_path):
        command("models", "add", vary_bundle(tmp_path / "reckless").folder)
        case = ward.receive(ward.picture("covid19"), read=False)
        jobs.shadow.run(record)
        assert count_shadowed(record) == ({}, 0)

        ward.client.post(f"/api/v1/cases/{case['id']}/reviews", json={"label": "covid19"})
        assert count_shadowed(record) == ({("covid19", "normal"): 1}, 0)
