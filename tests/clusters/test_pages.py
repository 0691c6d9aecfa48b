"""Naming a group and meeting it in the viewer, in a real browser."""

import pytest

from tests.browser import assert_accessible

pytest_plugins = ["tests.browser"]
expect = pytest.importorskip("playwright.sync_api").expect

NAME = '"><b>Hazy</b> bases'


def test_a_group_is_named_and_then_explains_a_case(ward, page_for, client, ada):
    case_id = ward.add("hazy")
    answer = client.get(f"/api/v1/cases/{case_id}/similar").json()
    group_id, nearest = answer["group"]["id"], answer["items"][0]["id"]
    page = page_for("radiologist", "Ben Test")
    page.goto("/groups")
    group = page.locator(f"#group-{group_id}")
    expect(group.get_by_role("link")).to_have_text(["COVID-19 · PA"] * 8)
    group.get_by_role("textbox").fill(f" {NAME} ")
    page.keyboard.press("Enter")
    expect(group.get_by_role("status")).to_have_text("Saved")
    rival = ada.http.post(f"/groups/{group_id}/name", json={"name": "Other", "was": ""})
    assert rival.status_code == 409 and "Ben Test named it" in rival.json()["detail"]
    page.reload()
    expect(group.get_by_role("textbox")).to_have_value(NAME)
    assert_accessible(page)

    page.goto(f"/cases/{case_id}")
    expect(page.locator("#similar a")).to_have_text(NAME)
    expect(page.locator("#similar")).to_contain_text(
        f"{answer['group']['verdicts']['covid19']} COVID-19"
    )
    for item in answer["items"]:
        page.keyboard.press("e")
        expect(page.locator("#prior")).to_have_attribute("data-shown", item["id"])
    page.keyboard.press("e")
    expect(page.locator("#prior")).to_be_hidden()
    page.locator("#similar [data-prior]").first.click()
    page.keyboard.press("c")  # Although the patient has no other radiograph to compare.
    expect(page.locator("#prior")).to_be_hidden()
    page.keyboard.press("e")
    expect(page.locator("#prior")).to_have_attribute("data-shown", nearest)
    expect(page.locator("#prior [data-part=who]")).to_have_text("Another patient")
    assert_accessible(page)
    page.keyboard.press("b")
    expect(page.locator("#similar")).to_be_empty()
    expect(page.locator("#prior")).to_be_hidden()
