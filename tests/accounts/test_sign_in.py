import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import timedelta

import pytest
from sqlalchemy import select

from cxr_triage.accounts import passwords, throttle
from cxr_triage.accounts.links import create_first_link
from cxr_triage.accounts.tables import PasswordLink, SignInAttempt, User
from cxr_triage.accounts.users import disable_user, reset_password
from cxr_triage.service import create_app
from tests.accounts.support import (
    OTHER_PASSWORD,
    PASSWORD,
    administer,
    backdate,
    invite,
    is_signed_in,
    join,
    read_trail,
    sign_in,
    use_link,
    visitor,
)


def first_link(app):
    with app.state.database.writing() as session:
        return create_first_link(session, "")


@pytest.mark.every_database
def test_each_start_has_a_new_link_until_a_user_exists(app):
    earlier, link, browser = first_link(app), first_link(app), visitor(app)
    assert use_link(browser, earlier, name="Admin A").json()["code"] == "invalid_link"
    assert use_link(browser, link, name="").json()["code"] == "invalid_user_name"
    assert use_link(browser, link, name="Admin A").status_code == 204
    assert browser.get("/admin/users").status_code == 200
    assert use_link(visitor(app), link, name="Admin B").status_code == 410
    assert first_link(app) is None


def test_the_first_link_dies_once_the_command_line_has_made_a_user(app):
    link = first_link(app)
    invite(app, "Admin A", "admin")
    assert use_link(visitor(app), link, name="Admin B").status_code == 410


@pytest.mark.every_database
def test_a_link_used_twice_at_once_works_once(app):
    link = first_link(app)
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda name: use_link(visitor(app), link, name=name), "abcd")
    assert sorted(answer.status_code for answer in answers) == [204, 410, 410, 410]


def test_a_link_expires(app):
    link = invite(app, "Reader A")
    backdate(app, PasswordLink.expires_at, timedelta(seconds=1))
    assert use_link(visitor(app), link).status_code == 410


@pytest.mark.parametrize(
    "password",
    ["", "x7#kQ", "password1234", "a" * 40, "Reader Alpha1", "radiologist2025", "qz" * 200],
)
def test_a_weak_password_is_refused_and_the_link_still_works(app, password):
    link = invite(app, "Reader Alpha")
    assert use_link(visitor(app), link, password).json()["code"] == "weak_password"
    assert use_link(visitor(app), link, f"{PASSWORD} " * 5).status_code == 204


def test_only_an_argon2id_hash_is_stored(app, settings, cheap_hashes):
    cheap_hashes.undo()
    link, browser = invite(app, "Reader A"), visitor(app)
    use_link(browser, link)
    sign_in(visitor(app), PASSWORD, "typed in the wrong field")
    with app.state.database.reading() as session:
        assert session.scalar(select(User.password_hash)).startswith("$argon2id$v=19$m=65536,t=3,")
    stored = b"".join(path.read_bytes() for path in settings.data_dir.glob("*.db*"))
    assert b"Reader A" in stored
    for secret in (PASSWORD, link.partition("#")[2], browser.cookies["cxr_session"]):
        assert secret.encode() not in stored


@pytest.mark.every_database
def test_a_name_and_password_work_however_a_keyboard_spells_them(app):
    use_link(visitor(app), invite(app, "Zo\u00eb Test"), f"caf\u00e9 {PASSWORD}")
    browser = visitor(app)
    assert sign_in(browser, " ZOE\u0308  test ", f"cafe\u0301 {PASSWORD}").status_code == 303
    assert is_signed_in(browser)
    assert read_trail(app, "session.started")[-1].actor == "user:Zo\u00eb Test#1"


@pytest.mark.every_database
def test_every_refusal_looks_the_same(app):
    join(app, "wrong")
    join(app, "disabled")
    administer(app, disable_user, "disabled")
    invite(app, "invited")
    tries = {"wrong": "no", "disabled": PASSWORD, "invited": "", "nobody": PASSWORD, "n\0l": ""}
    pages = set()
    for name, password in tries.items():
        response = sign_in(browser := visitor(app), name, password)
        assert (response.status_code, is_signed_in(browser)) == (403, False)
        pages.add(response.text.replace(f'value="{name}"', ""))
    assert len(pages) == 1
    assert [event.detail.partition(",")[0] for event in read_trail(app, "session.refused")] == [
        *("wrong#1", "disabled#2", "invited#3", "an unknown name", "an unknown name")
    ]


@pytest.mark.parametrize(
    ("wanted", "given"),
    [
        ("/dashboard?period=7d", "/dashboard?period=7d"),
        *(
            (path, "/")
            for path in ("", "//a.invalid", "/\\a.invalid", "/\t/a", "https://a.invalid")
        ),
    ],
)
def test_signing_in_leads_only_to_this_site(app, wanted, given):
    join(app, "Reader A")
    assert sign_in(visitor(app), "Reader A", next=wanted).headers["Location"] == given


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://a.invalid"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://testserver"}, 303),
        ({"Origin": "https://proxy.invalid", "Sec-Fetch-Site": "same-origin"}, 303),
    ],
)
def test_another_site_cannot_sign_a_browser_in(app, headers, status):
    join(app, "Reader A")
    assert sign_in(visitor(app, headers=headers), "Reader A").status_code == status


@pytest.mark.every_database
def test_the_throttle_holds_for_tries_at_once_and_for_another_server(app, settings, triage):
    join(app, "Reader A")
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: sign_in(visitor(app), "reader a", "no"), range(8)))
    assert sorted(answer.status_code for answer in answers) == [403] * 5 + [429] * 3

    other = create_app(settings, triage)
    with closing(other.state.record):
        assert "Try again in 15 min" in sign_in(visitor(other), "Reader A").text
    assert sign_in(visitor(app, "192.0.2.2"), "Reader A").status_code == 303
    assert sign_in(visitor(app), "Reader A").status_code == 429
    backdate(app, SignInAttempt.at, throttle.WINDOW)
    assert sign_in(visitor(app), "Reader A").status_code == 303


def test_one_name_is_limited_across_addresses_until_a_reset(app):
    join(app, "Reader A")
    for number in range(throttle.PER_NAME):
        assert sign_in(visitor(app, f"192.0.2.{number}"), "Reader A", "no").status_code == 403
    assert sign_in(visitor(app, "192.0.2.200"), "Reader A").status_code == 429
    use_link(visitor(app), administer(app, reset_password, "Reader A", ""))
    assert sign_in(visitor(app), "Reader A").status_code == 303


def test_one_address_is_limited_across_names_but_not_for_successes(app, monkeypatch):
    monkeypatch.setattr(throttle, "PER_ADDRESS", 3)
    join(app, "Reader A")
    assert [sign_in(visitor(app), "Reader A").status_code for _ in range(6)] == [303] * 6
    assert [sign_in(visitor(app), name).status_code for name in "abcd"] == [403, 403, 403, 429]


def test_hashes_take_turns(monkeypatch):
    together = threading.Barrier(2, timeout=0.1)

    class Hasher:
        def hash(self, password):
            with pytest.raises(threading.BrokenBarrierError):
                together.wait()

    monkeypatch.setattr(passwords, "_hasher", Hasher())
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(passwords.verify_password, [None, None], "ab")) == [False, False]


def test_a_full_line_refuses_without_counting_an_attempt(app):
    join(app, "Reader A")
    with ExitStack() as stack:
        for _ in range(passwords.MAX_WAITING):
            stack.enter_context(passwords.place_in_line())
        assert [sign_in(visitor(app), "Reader A").status_code for _ in range(6)] == [503] * 6
    assert sign_in(visitor(app), "Reader A").status_code == 303


@pytest.mark.every_database
def test_changing_a_password_needs_the_old_one_and_ends_other_sessions(app):
    here, elsewhere = join(app, "Reader A"), visitor(app)
    sign_in(elsewhere, "Reader A")
    form = {"current": PASSWORD, "password": OTHER_PASSWORD, "again": OTHER_PASSWORD}
    assert "current password is wrong" in here.post("/account", data=form | {"current": "x"}).text
    assert "differ" in here.post("/account", data=form | {"again": "x"}).text
    assert is_signed_in(elsewhere)

    assert here.post("/account", data=form).status_code == 303
    assert (is_signed_in(here), is_signed_in(elsewhere)) == (True, False)
    assert sign_in(elsewhere, "Reader A").status_code == 403
    assert sign_in(elsewhere, "Reader A", OTHER_PASSWORD).status_code == 303
