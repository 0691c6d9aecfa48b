import pytest

from cxr_triage.work import run_worker
from tests.batches.support import radiographs, write_cd, write_folder, zip_bytes
from tests.browser import LAPTOP, PORTRAIT_4K, assert_accessible
from tests.doubles import NARROW_MARGIN, assessment
from tests.radiographs import png_bytes

pytest_plugins = ["tests.browser"]
expect = pytest.importorskip("playwright.sync_api", reason="Browser tests need playwright").expect


@pytest.fixture
def page(page_for):
    page = page_for("radiologist")
    page.on("filechooser", lambda _: None)  # Listening in time for a key press, which never waits.
    page.goto("/upload")
    return page


@pytest.fixture
def worker(record):
    with run_worker(record):
        yield


def choose(page, button, paths):
    """By keyboard alone."""
    page.get_by_role("button", name=button).focus()
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Enter")
    chooser.value.set_files(paths)


def drop(page, *paths):
    """As the desktop does it: a script's own drop event cannot hold a folder."""
    browser = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": step, "x": 600, "y": 200, "data": data})


def test_chosen_files_each_get_a_result_or_an_error(page, worker, triage, client, tmp_path):
    assert_accessible(page)
    triage.answer = assessment("covid19", NARROW_MARGIN)
    markup = "<img src=x onerror=alert(1)>.png"
    files = {markup: png_bytes(), "more.zip": zip_bytes(radiographs(1)), "notes.txt": b"?"}
    choose(page, "Choose files", sorted(write_folder(tmp_path / "in", files).iterdir()))
    expect(page.locator("#summary")).to_have_text("3 files: 2 judged, 1 failed.")
    expect(page.locator("#rows th")).to_have_text([markup, "more.zip/0.dcm", "notes.txt"])
    expect(page.locator("#rows tr").first).to_contain_text(f"High priority{NARROW_MARGIN.message}")
    case = client.get(
        f"/api/v1{page.get_by_role('link', name=markup).get_attribute('href')}"
    ).json()
    assert (case["door"], case["sender"]) == ("upload", "radiologist")
    for viewport in (PORTRAIT_4K, LAPTOP):
        page.set_viewport_size(viewport)
        assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]
    assert_accessible(page)

    page.reload()
    page.get_by_role("button", name="Failed").press("Enter")
    expect(page.locator("#rows th")).to_have_text(["notes.txt"])
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").press("Enter")
    assert "notes.txt,failed" in download.value.path().read_text()


def test_a_dropped_folder_is_read_whole(page, worker, tmp_path):
    folder = write_folder(tmp_path / "many", {f"deep/{number}.txt": b"?" for number in range(120)})
    drop(page, folder, write_folder(tmp_path, radiographs(1)) / "0.dcm")
    expect(page.locator("#summary")).to_have_text("121 files: 1 judged, 120 failed.")
    expect(page.locator("#rows tr")).to_have_count(100)
    page.get_by_role("button", name="Next").press("Enter")
    expect(page.locator("#rows th").first).to_have_text("many/deep/100.txt")
    expect(page.locator("#rows tr").last).to_contain_text("Normal")


def test_a_chosen_cd_skips_its_viewer(page, worker, tmp_path):
    choose(page, "Choose a folder", write_cd(tmp_path / "cd"))
    expect(page.locator("#summary")).to_have_text("9 files: 2 judged, 7 skipped.")


def test_waiting_files_can_be_cancelled_and_found_again(page, tmp_path):
    drop(page, write_folder(tmp_path / "in", radiographs(2)))
    expect(page.locator("#summary")).to_have_text("2 files: 2 waiting.")
    expect(page.get_by_role("progressbar", name="Judged so far")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("button", name="Cancel the rest").press("Enter")
    expect(page.locator("#rows .badge")).to_have_text(["Cancelled"] * 2)
    page.goto("/upload")
    page.locator("#earlier a").press("Enter")
    expect(page.locator("#summary")).to_have_text("2 files: 2 cancelled.")


def test_each_failure_says_what_to_do(page, tmp_path):
    alert = page.get_by_role("alert")
    (tmp_path / "empty").mkdir()
    drop(page, tmp_path / "empty")
    expect(alert).to_contain_text("There are no files in that.")
    write_folder(tmp_path, {"cut.zip": zip_bytes(radiographs(1))[:-30]})
    drop(page, tmp_path / "cut.zip")
    expect(alert).to_contain_text("The zip is incomplete")
    page.context.set_offline(True)
    drop(page, tmp_path / "cut.zip")
    expect(alert).to_contain_text("The upload broke off.")
    assert_accessible(page)
