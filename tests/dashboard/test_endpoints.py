import csv
import io
import subprocess
import sys

import pytest

from tests.doubles import NARROW_MARGIN

ROUTES = ("/api/v1/dashboard", "/api/v1/dashboard.csv", "/dashboard")


@pytest.mark.parametrize("route", ROUTES)
def test_who_may_look(anonymous, key_for, route):
    assert anonymous.get(route).status_code == 401
    assert anonymous.get(route, headers=key_for("radiologist")).status_code == 200
    status = anonymous.get(route, headers=key_for("integration")).status_code
    assert status == (403 if route == "/dashboard" else 200)


@pytest.mark.parametrize(
    ("query", "code"),
    [
        ("period=fortnight", "invalid_request"),
        ("first=1/2/2025", "invalid_request"),
        ("first=0001-01-01", "invalid_request"),
        ("last=9999-12-31", "invalid_request"),
        ("first=2025-02-02&last=2025-02-01", "invalid_period"),
        ("first=2999-01-01", "invalid_period"),
    ],
)
def test_a_wrong_period_is_refused(client, query, code):
    answers = [client.get(f"{route}?{query}") for route in ROUTES]
    assert [answer.status_code for answer in answers] == [422] * 3
    assert answers[0].json()["code"] == code
    assert "This period cannot be shown" in answers[2].text


def test_the_longest_period_is_drawn_by_year(client, hospital):
    hospital.receive()
    figures = client.get("/api/v1/dashboard?first=1900-01-01").json()
    assert (figures["step"], len(figures["series"]), figures["volume"]["cases"]) == ("year", 126, 1)
    assert client.get("/dashboard?first=1900-01-01").status_code == 200


def test_the_export_has_the_apis_figures_and_no_formula(client, hospital):
    hospital.review(hospital.receive(drawn=True, device="=1+1"), "other", blind=True)
    hospital.receive("covid19", NARROW_MARGIN, device="=1+1")
    figures = client.get("/api/v1/dashboard?period=7d").json()
    answer = client.get("/api/v1/dashboard.csv?period=7d")
    assert "dashboard-2025-03-14-to-2025-03-20.csv" in answer.headers["Content-Disposition"]
    table = list(csv.DictReader(io.StringIO(answer.content.decode("utf-8-sig"))))
    rows = {(row["section"], row["group"], row["figure"]): row for row in table}

    for key, share in {
        ("volume", "", "referred"): figures["volume"]["referred"],
        ("reasons", "narrow_margin", "referred"): figures["reasons"]["narrow_margin"],
        ("agreement", "blind_sample", "disagreed"): figures["agreement"]["blind_sample"][
            "disagreed"
        ],
    }.items():
        cells = [float(rows[key][name]) for name in ("cases", "out_of", "value", "low", "high")]
        assert cells == pytest.approx(list(share.values()), abs=1e-4)
        assert share["count"] == 1
    assert rows["waits", "high", "unread"]["cases"] == "1"
    assert rows["drift", "'=1+1", "tenth_3"]["cases"] == "2"
    assert not any(cell.startswith("=") for row in table for cell in row.values())


def test_the_dashboard_loads_no_heavy_library():
    heavy = "{'scipy', 'sklearn', 'matplotlib'} & set(sys.modules)"
    script = f"import sys, cxr_triage.dashboard.feature; print({heavy})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
