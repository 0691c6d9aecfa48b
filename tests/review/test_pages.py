"""The worklist and the viewer, in a real browser."""

import io
import re

import numpy as np
import pytest
from PIL import Image

from cxr_triage.cases.intake import Origin
from cxr_triage.triage.gates import GATES
from tests.browser import LAPTOP, PORTRAIT_4K, assert_accessible
from tests.radiographs import chest

pytest_plugins = ["tests.browser"]
expect = pytest.importorskip("playwright.sync_api").expect

MARKUP = "</b><b>bold</b><script>throw 1</script>"


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def expect_case(page, case_id, pane="current"):
    expect(page.locator(f"#{pane}")).to_have_attribute("data-shown", case_id)
    # As if the reader had now looked at it for a second.
    page.evaluate("import('/static/review/lightbox.js').then((m) => m.current.loadedAt -= 1000)")


def open_case(page, case_id):
    page.goto(f"/cases/{case_id}")
    expect_case(page, case_id)
    return page


def reviews_of(client, case_id):
    return client.get(f"/api/v1/cases/{case_id}/reviews").json()["items"]


def on_screen(page):
    """The colours that the pane's canvas holds after the next frame."""
    script = """async () => {
        await new Promise(requestAnimationFrame);
        const canvas = document.querySelector("#current canvas");
        const blob = await new Promise((resolve) => canvas.toBlob(resolve));
        return new Uint8Array(await blob.arrayBuffer()).join();
    }"""
    png = bytes(map(int, page.evaluate(script).split(",")))
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)


def middle(page, side):
    grey = on_screen(page)[..., 0]
    top, left = ((length - side + 1) // 2 for length in grey.shape)
    return grey[top : top + side, left : left + side]


def test_the_viewer_points_to_the_studys_unread_lateral(page_for, add_case, client):
    study = {"PatientID": "PID-1", "StudyInstanceUID": "2.25.1"}
    frontal, lateral = add_case(**study), add_case(None, reason=GATES["lateral_view"], **study)
    page = open_case(page_for("radiologist"), frontal)
    link = page.get_by_role("link", name="Open the lateral view")
    link.click()
    expect_case(page, lateral)
    expect(link).to_have_count(0)
    client.post(f"/api/v1/cases/{lateral}/reviews", json={"label": "normal"}).raise_for_status()
    open_case(page, frontal)
    expect(link).to_have_count(0)


def test_a_readers_day_by_keyboard(page_for, add_case, client):
    page = page_for("radiologist")
    page.goto("/")
    expect(page.get_by_text("No case is waiting")).to_be_visible()
    prior = add_case(predict=True, PatientID="7", PatientName="Urgent^Test", StudyDate="20200101")
    routine = add_case("normal", PatientName="Routine^Test")
    urgent = add_case("covid19", PatientID="7", PatientName="Urgent^Test")
    drawn = add_case("pneumonia", drawn=True, PatientName="Drawn^Test")
    names = page.locator("#cases a")
    expect(names).to_have_text(["Urgent, Test", "Drawn, Test", "Routine, Test"])  # No reload.

    press(page, "/", *"rout")
    expect(names).to_have_text(["Routine, Test"])
    assert page.url.endswith("/worklist")
    press(page, "Escape")
    expect(names).to_have_count(3)
    press(page, "ArrowDown", "Enter")

    expect_case(page, urgent)
    expect(page.locator("#patient")).to_contain_text(re.compile(r"Female · \d+ y · PA"))
    expect(page.locator("#model")).to_contain_text("About as close to two classes.Read the")
    expect(page.get_by_role("img", name="Distance to each class: COVID-19 2.00")).to_be_visible()
    press(page, "c")
    expect_case(page, prior, "prior")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("Choose a verdict")
    press(page, "3", "l", "t", "m", *"both 2", "Control+Enter")

    expect_case(page, drawn)
    expect(page.locator("#prior")).to_be_hidden()
    expect(page.locator("#model")).to_contain_text("Hidden until your verdict")
    expect(page.get_by_role("button", name="Heat map")).to_be_disabled()
    expect(page.get_by_label("Note")).to_have_value("")
    press(page, "1", "Enter")
    expect_case(page, routine)
    expect(page.locator("#saved")).to_contain_text("Predicted: Pneumonia")

    press(page, "u")
    expect_case(page, drawn)
    press(page, "2", "Enter")
    expect(page.locator("#history")).to_contain_text("Since amended")
    press(page, "n")
    expect_case(page, routine)
    press(page, "4", "s", "Enter")
    expect(page.get_by_text("No more cases for you")).to_be_visible()
    press(page, "Enter")
    expect(page.locator("#cases tbody")).to_contain_text("You asked for it")

    def saved(case_id, *fields):
        return [tuple(review[field] for field in fields) for review in reviews_of(client, case_id)]

    assert saved(urgent, "label", "follow_up", "note", "blind") == [
        ("covid19", "ct", "both 2", False)
    ]
    assert saved(drawn, "label", "blind") == [("normal", True), ("pneumonia", False)]
    assert saved(routine, "label", "second_opinion") == [("other", True)]


def test_two_readers_on_one_case(page_for, add_case, client):
    case_id = add_case()
    ada = open_case(page_for("radiologist", "Ada Test"), case_id)
    ben = open_case(page_for("radiologist", "Ben Test"), case_id)
    expect(ben.get_by_role("alert")).to_contain_text("Ada Test is reading")
    press(ben, "1", "Enter")
    expect(ben.get_by_role("alert")).to_contain_text("was not saved")
    ben.get_by_role("button", name="Take over").click()
    expect(ben.locator("#problem")).to_be_hidden()
    press(ben, "Enter")
    expect(ben.get_by_text("No more cases for you")).to_be_visible()

    press(ada, "2", "m", *"mine", "Control+Enter")
    expect(ada.get_by_role("alert")).to_contain_text("reviewed while you read it")
    expect(ada.locator("#history")).to_contain_text("Ben Test")
    assert len(reviews_of(client, case_id)) == 1
    press(ada, "Control+Enter")
    expect(ada.locator("#saved")).to_contain_text("Saved")
    assert [(r["label"], r["note"], r["amends"]) for r in reviews_of(client, case_id)] == [
        ("normal", None, None),
        ("pneumonia", "mine", None),
    ]


def test_markup_in_names_and_notes_stays_text(page_for, add_case):
    tags = dict.fromkeys(("PatientName", "PatientID"), MARKUP)
    add_case(predict=True, **tags)
    case_id = add_case(origin=Origin("api", f'">{MARKUP}'), **tags)
    page = page_for("radiologist", MARKUP)
    page.goto("/worklist")
    page.get_by_label("Source").select_option(label=f'">{MARKUP}')
    expect(page.locator("#cases a")).to_have_text(MARKUP)
    assert page.locator("b").count() == 0
    page.locator("#cases a").click()
    expect_case(page, case_id)
    page.get_by_label("Note").fill(MARKUP)
    press(page, "Escape", "1", "Enter")
    expect(page.locator("#saved")).to_contain_text(MARKUP)
    press(page, "u")
    expect(page.locator("#history .note")).to_have_text(MARKUP)
    expect(page.locator("#patient h1")).to_have_text(MARKUP)
    assert page.locator("b").count() == 0


def test_the_tools_change_the_pixels_as_they_should(page_for, add_case):
    pixels = chest(3, 200, 200, bits=16)
    case_id = add_case(pixels=pixels, WindowCenter=32768, WindowWidth=65536)
    page = open_case(page_for("radiologist"), case_id)
    assert np.ptp(on_screen(page), axis=2).max() == 0
    press(page, "h")
    tinted = np.ptp(on_screen(page), axis=2).max()
    press(page, "]", "]", "]")
    assert np.ptp(on_screen(page), axis=2).max() > tinted > 0
    press(page, "h", "a")
    assert np.ptp(on_screen(page), axis=2).max() == 0

    plain = middle(page, 200)
    assert np.abs(plain - pixels / 257).max() <= 1
    for key, expected in [
        ("i", 255 - plain),
        ("r", np.rot90(255 - plain, -1)),
        ("f", np.fliplr(np.rot90(255 - plain, -1))),
    ]:
        press(page, key)
        assert np.array_equal(middle(page, 200), expected), key
    expect(page.locator("#current")).to_contain_text("Inverted Flipped Rotated")

    press(page, "0", "a", "ArrowLeft")
    assert np.array_equal(middle(page, 200)[:, 40:], plain[:, :-40])
    page.mouse.move(400, 300)
    page.mouse.wheel(0, -416)
    expect(page.locator("#current")).to_contain_text("at 200%")


def test_a_narrow_window_shows_what_eight_bits_would_lose(page_for, add_case):
    pixels = np.tile(np.arange(32_700, 32_828, dtype=np.uint16), (128, 1))
    pixels = np.pad(pixels, 32, constant_values=(0, 65535))
    case_id = add_case(None, pixels=pixels, WindowCenter=32768, WindowWidth=65536)
    page = open_case(page_for("radiologist"), case_id)
    press(page, "a")
    assert len(np.unique(middle(page, 128))) <= 2
    for _ in range(2):
        page.mouse.move(900, 300)
        page.mouse.down()
        page.mouse.move(10, 300)
        page.mouse.up()
    assert len(np.unique(middle(page, 128))) > 100


def test_the_next_radiograph_is_loaded_before_the_verdict(page_for, add_case):
    first, second = add_case(), add_case()
    page = page_for("radiologist")
    with page.expect_request_finished(lambda request: f"{second}/pixels" in request.url):
        open_case(page, first)
    page.route("**/pixels", lambda route: route.abort())
    press(page, "1", "Enter")
    expect_case(page, second)


def test_no_verdict_is_saved_on_a_radiograph_that_is_not_on_screen(page_for, add_case, client):
    case_id = add_case()
    page = page_for("radiologist")
    page.route("**/pixels", lambda route: route.abort(), times=1)
    page.goto(f"/cases/{case_id}")
    expect(page.get_by_text("The radiograph did not load")).to_be_visible()
    press(page, "1", "Enter")
    expect(page.get_by_role("alert")).to_contain_text("Wait for the radiograph")
    page.get_by_role("button", name="Try again").click()
    expect_case(page, case_id)

    page.route("**/verdict", lambda route: route.abort(), times=1)
    press(page, "1", "Enter")
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    assert reviews_of(client, case_id) == []
    press(page, "Enter")
    expect(page.locator("#saved")).to_contain_text("Saved")


@pytest.mark.parametrize("key", ["1", "5"])
@pytest.mark.parametrize("loaded", [True, False])
def test_keys_pressed_twice_do_not_decide_the_next_case(page_for, add_case, client, key, loaded):
    first, second = add_case(), add_case()
    page = page_for("radiologist")
    if not loaded:
        page.route(f"**/{second}/pixels", lambda route: None)
    open_case(page, first)
    press_again = """([key, id, loaded]) => new MutationObserver((_, observer) => {
        const pane = document.querySelector("#current");
        if (!location.pathname.endsWith(id) || (loaded && pane.dataset.shown !== id)) return;
        observer.disconnect();
        setTimeout(() => [key, "Enter"].forEach((key) =>
            pane.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }))));
    }).observe(document.body, { subtree: true, attributes: true })"""
    page.evaluate(press_again, [key, second, loaded])
    press(page, key, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("just appeared" if loaded else "Wait for")
    expect(page.get_by_role("radio", checked=True)).to_have_count(0)
    assert [len(reviews_of(client, case_id)) for case_id in (first, second)] == [1, 0]


def test_a_verdict_whose_answer_is_lost_is_saved_once(page_for, add_case, client):
    case_id = add_case(drawn=True)
    page = open_case(page_for("radiologist"), case_id)
    page.route("**/verdict", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "2")
    for answer in ("did not answer", "Your verdict is saved", "Nothing has changed"):
        press(page, "Enter")
        expect(page.get_by_role("alert")).to_contain_text(answer)
    assert len(reviews_of(client, case_id)) == 1


def test_a_case_that_comes_back_to_its_reader_can_be_confirmed(page_for, add_case, ada):
    pixels = chest(9, 64, 64)
    case_id = add_case(predict=True, pixels=pixels)
    ada.decide(case_id)
    twin = add_case(predict=True, pixels=pixels)
    page = open_case(page_for("radiologist", "Ada Test"), case_id)
    press(page, "Enter")
    expect_case(page, twin)
    assert ada.ids() == [twin]


def test_a_skip_asks_before_it_drops_a_verdict(page_for, add_case):
    first, _ = add_case(), add_case()
    page = open_case(page_for("radiologist"), first)
    questions = []
    page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
    press(page, "2", "n")
    expect(page.get_by_role("radio", name="Pneumonia")).to_be_checked()
    assert questions == ["Your verdict is not saved. Leave this case anyway?"]


def test_a_note_outlasts_its_session_for_its_writer_alone(page_for, add_case, ada, ben):
    case_id = add_case()
    page = open_case(page_for("radiologist", "Ada Test"), case_id)
    with page.expect_response(lambda answer: "Left base" in (answer.request.post_data or "")):
        page.get_by_label("Note").fill("Left base")
    page.context.clear_cookies()
    press(page, "Escape", "1", "Enter")
    expect(page).to_have_url(re.compile(f"/sign-in.*{case_id}"))
    assert ben.open(case_id)["draft"] is None

    page = open_case(page_for("radiologist", "Ada Test"), case_id)
    expect(page.get_by_label("Note")).to_have_value("Left base")
    press(page, "2", "Enter")
    expect(page.locator("#saved")).to_contain_text("Saved")
    shown = ada.open(case_id)
    assert (shown["reviews"][0]["note"], shown["draft"]) == ("Left base", None)


def test_arrival_does_not_pass_for_the_study_date(page_for, add_case):
    case_id = add_case(StudyDate=None, StudyTime=None)
    page = open_case(page_for("radiologist"), case_id)
    expect(page.locator("#current")).to_contain_text("Arrived")
    press(page, "q")
    expect(page.locator("#cases tbody")).to_contain_text("No date")


def test_blind_mode_lasts_from_page_to_page(page_for, add_case, client):
    page = page_for("radiologist")
    page.goto("/worklist")
    with page.expect_navigation():
        page.get_by_label("Blind mode").click()
    first, second = add_case("normal"), add_case("covid19")
    page.get_by_role("link", name="Read next").click()
    expect_case(page, first)
    expect(page.locator("#model")).to_contain_text("Blind mode is on")
    press(page, "1", "Enter")
    expect_case(page, second)
    press(page, "b")
    expect(page.locator("#model")).to_contain_text("Leans to: COVID-19")
    press(page, "3", "Enter")
    expect(page.get_by_text("No more cases for you")).to_be_visible()
    assert [reviews_of(client, case)[0]["blind"] for case in (first, second)] == [True, False]


def test_empty_and_error_states_say_what_to_do(page_for, add_case):
    add_case(predict=True, PatientName="Found^Test")
    page = page_for("radiologist")
    page.goto("/cases/no-such-case")
    expect(page.get_by_text("No case has this id.")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("link", name="Go to the worklist").click()
    page.get_by_label("Patient").fill("found")
    page.get_by_role("button", name="Search all cases").click()
    expect(page.locator("#cases a")).to_have_text("Found, Test")
    page.get_by_label("Study date").fill("03/04/2024")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("4 Mar 2024 or 3 Apr 2024")
    expect(page.locator("#cases")).to_be_hidden()
    assert_accessible(page)


@pytest.mark.parametrize("viewport", [LAPTOP, PORTRAIT_4K])
def test_pages_are_accessible_and_fit_the_screen(page_for, add_case, viewport):
    add_case(drawn=True, PatientID="7")
    add_case("covid19", pixels=chest(50, 64, 64))
    case_id = add_case("pneumonia", pixels=chest(50, 64, 64), PatientID="7", PatientName="W" * 64)
    page = page_for("admin", viewport=viewport)
    page.goto("/worklist")
    expect(page.locator("#cases a")).to_have_count(3)
    assert_accessible(page)
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]

    press(open_case(page, case_id), "c", "2", "s")
    assert_accessible(page)
    size = page.evaluate("[document.documentElement.scrollWidth, document.body.scrollHeight]")
    assert size == [viewport["width"], viewport["height"]]
    expect(page.locator("#save")).to_be_in_viewport(ratio=1)
    press(page, "?")
    expect(page.get_by_role("dialog")).to_be_visible()
    assert_accessible(page)
