import base64
import html
import json
import socket
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
import trustme
from joserfc import jwt
from joserfc.jwk import OctKey

from cxr_triage.accounts.sso.identities import choose_role
from cxr_triage.accounts.users import change_role, disable_user, reset_password
from cxr_triage.errors import CxrTriageError
from cxr_triage.settings import Settings, load_settings
from tests.accounts.provider import CLIENT_ID, CLIENT_SECRET, LocalProvider, new_key
from tests.accounts.support import (
    administer,
    is_signed_in,
    join,
    read_csrf_token,
    read_trail,
    visitor,
)
from tests.browser import assert_accessible, serve

pytest_plugins = ["tests.browser"]


@pytest.fixture
def provider():
    provider = LocalProvider()
    with serve(provider.app) as provider.url:
        yield provider


@pytest.fixture
def settings(settings, provider):
    return Settings(
        **settings.model_dump(exclude_unset=True),
        public_url="http://testserver",
        oidc_issuer=f"{provider.url}/",
        oidc_client_id=CLIENT_ID,
        oidc_client_secret=CLIENT_SECRET,
        oidc_admins="leads",
        oidc_radiologists="readers, locums",
    )


def configure(app, **changes):
    app.state.settings = Settings(**app.state.settings.model_dump(exclude_unset=True) | changes)


def visit_provider(browser, wanted="/"):
    """The URL that the provider sends the browser back to."""
    start = browser.get("/sso/start", params={"next": wanted})
    return httpx2.get(start.headers["Location"], trust_env=False).headers["Location"]


def sign_on(browser, wanted="/"):
    return browser.get(visit_provider(browser, wanted))


@pytest.mark.every_database
def test_the_provider_decides_the_role_at_each_sign_in(app, provider):
    browser = visitor(app)
    assert sign_on(browser, "/dashboard?period=7d").headers["Location"] == "/dashboard?period=7d"
    assert (is_signed_in(browser), browser.get("/admin/users").status_code) == (True, 403)

    provider.claims |= {"groups": ["readers", "leads"], "name": "Renamed"}
    provider.key = new_key()
    sign_on(browser)
    assert browser.get("/admin/users").status_code == 200
    assert {event.actor for event in read_trail(app, "session.started")} == {"user:Reader Sso#1"}

    provider.claims["groups"] = ["staff"]
    assert sign_on(visitor(app)).status_code == 403
    assert not is_signed_in(browser)


def test_without_a_role_no_account_is_made(app, provider):
    provider.claims["groups"] = None
    assert "Ask an admin to give you a role" in sign_on(browser := visitor(app)).text
    assert not is_signed_in(browser)
    assert not read_trail(app, "user.created")
    assert "no role in the claim groups" in read_trail(app, "session.refused")[0].detail


def test_a_namesake_does_not_become_the_local_admin(app):
    join(app, "Reader Sso", "admin")
    sign_on(browser := visitor(app))
    assert browser.get("/admin/users").status_code == 403
    for change, argument in ((change_role, "admin"), (reset_password, "")):
        with pytest.raises(CxrTriageError, match="identity provider"):
            administer(app, change, "2", argument)
    administer(app, disable_user, "2")
    assert (sign_on(browser).status_code, is_signed_in(browser)) == (403, False)


def test_after_a_sign_out_the_provider_must_ask_who_is_there(app, provider):
    sign_on(browser := visitor(app))
    browser.post("/sign-out", data={"csrf_token": read_csrf_token(browser)})
    sign_on(browser)
    first, second = provider.asked
    assert (first.get("prompt"), second.get("prompt")) == (None, "login")
    assert all(first[name] != second[name] for name in ("state", "nonce", "code_challenge"))


@pytest.mark.parametrize(
    "claims",
    [
        {"iss": "https://other.invalid"},
        {"aud": "another-client"},
        {"aud": [CLIENT_ID, "another-client"], "azp": "another-client"},
        {"exp": 1_000},
        {"exp": None},
        {"nonce": "another"},
        {"nonce": None},
        {"sub": None},
        {"sub": ""},
    ],
    ids=str,
)
def test_a_token_meant_for_something_else_is_refused(app, provider, claims):
    provider.claims |= claims
    assert "ID token is not valid" in sign_on(browser := visitor(app)).text
    assert not is_signed_in(browser)


def test_only_the_providers_own_signature_counts(app, provider):
    def unsigned(claims):
        parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
        return "".join(f"{base64.urlsafe_b64encode(part).decode().rstrip('=')}." for part in parts)

    for sign in (
        unsigned,
        lambda claims: jwt.encode({"alg": "ES256", "kid": provider.key.kid}, claims, new_key()),
        lambda claims: jwt.encode({"alg": "HS256"}, claims, OctKey.import_key(provider.key.kid)),
        lambda claims: None,
    ):
        provider.sign = sign
        assert "ID token is not valid" in sign_on(browser := visitor(app)).text
        assert not is_signed_in(browser)


def test_an_answer_works_once_and_only_in_the_browser_that_asked(app):
    asker, other = visitor(app), visitor(app)
    answer = visit_provider(asker)
    assert other.get(answer).status_code == 400
    visit_provider(other)
    assert other.get(answer).status_code == 400

    state = parse_qs(urlsplit(visit_provider(other)).query)["state"][0]
    code = parse_qs(urlsplit(visit_provider(visitor(app))).query)["code"][0]
    assert "invalid_grant" in other.get("/sso/callback", params={"state": state, "code": code}).text
    assert not is_signed_in(other)
    assert [asker.get(answer).status_code for _ in range(2)] == [303, 400]


def test_a_sign_in_cancelled_at_the_provider_says_so(app):
    answer = visit_provider(browser := visitor(app)).replace("code=", "error=")
    assert "did not sign you in" in browser.get(answer).text


def test_the_secret_is_posted_where_the_provider_asks_for_that(app, provider):
    provider.metadata = {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
    assert sign_on(visitor(app)).status_code == 303


def test_a_wrong_client_secret_is_named(app):
    configure(app, oidc_client_secret="wrong")
    assert "invalid_client" in sign_on(visitor(app)).text


def test_a_provider_that_is_not_the_one_named_is_not_used(app, provider):
    by_name = provider.url.replace("127.0.0.1", "localhost")
    for metadata, words in [
        ({"issuer": by_name}, "CXR_TRIAGE_OIDC_ISSUER is not the provider's"),
        ({"token_endpoint": f"{by_name}/token"}, "localhost, not in CXR_TRIAGE_OIDC_OTHER_HOSTS"),
        ({"jwks_uri": None}, "discovery document is not usable"),
    ]:
        provider.metadata = metadata
        assert words in html.unescape(visitor(app).get("/sso/start").text)


def test_a_provider_under_the_hospitals_own_authority_needs_its_file(app, provider, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "provider.pem")
    with serve(provider.app, ssl_certfile=tmp_path / "provider.pem") as provider.url:
        configure(app, oidc_issuer=provider.url)
        assert "CXR_TRIAGE_OIDC_CA_FILE" in visitor(app).get("/sso/start").text
        del app.state.identity_provider
        configure(app, oidc_ca_file=tmp_path / "ca.pem")
        assert visitor(app).get("/sso/start").headers["Location"].startswith(provider.url)


def test_passwords_still_work_while_the_provider_is_down(app):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        configure(app, oidc_issuer=f"http://127.0.0.1:{closed.getsockname()[1]}")
        response = visitor(app).get("/sso/start")
    assert (response.status_code, "did not answer" in response.text) == (502, True)
    assert is_signed_in(join(app, "Admin A", "admin"))


@pytest.mark.parametrize(
    ("claim", "admins", "claims", "role"),
    [
        ("roles", "a,b", {"roles": "b"}, "admin"),
        ("realm_access.roles", "a", {"realm_access": {"roles": ["a"]}}, "admin"),
        ("https://a.invalid/roles", "a", {"https://a.invalid/roles": ["a"]}, "admin"),
        ("groups", "CN=a,DC=x", {"groups": ["CN=a,DC=x"]}, "admin"),
        ("groups", "CN=a,DC=x; CN=b,DC=x", {"groups": ["DC=x"]}, None),
        ("groups", "admin", {"groups": "not-admin"}, None),
        ("groups", "a,", {"groups": ["", {"a": 1}, None]}, None),
        ("a.b", "a", {"a": "a"}, None),
    ],
)
def test_roles_are_read_as_providers_write_them(claim, admins, claims, role):
    assert choose_role(claims, Settings(oidc_role_claim=claim, oidc_admins=admins)) == role


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"OIDC_ISSUER": "http://id.invalid"}, "OIDC_ISSUER: .*https://"),
        ({"OIDC_CA_FILE": __file__}, "OIDC_CA_FILE: .*PEM"),
        ({"OIDC_ADMINS": ""}, "needs CXR_TRIAGE_OIDC_ADMINS or"),
        ({"OIDC_CLIENT_ID": ""}, "needs CXR_TRIAGE_OIDC_CLIENT_ID"),
        ({"PUBLIC_URL": ""}, "needs CXR_TRIAGE_PUBLIC_URL"),
        ({"PUBLIC_URL": "https://a.invalid/cxr"}, "PUBLIC_URL: .*host and port alone"),
        ({"PUBLIC_URL": "a.invalid"}, "PUBLIC_URL: .*URL"),
    ],
)
def test_half_a_configuration_stops_the_start(monkeypatch, changes, words):
    whole = {"OIDC_ISSUER": "https://id.invalid", "PUBLIC_URL": "https://a.invalid"}
    for name, value in (whole | {"OIDC_CLIENT_ID": "a", "OIDC_ADMINS": "a"} | changes).items():
        monkeypatch.setenv(f"CXR_TRIAGE_{name}", value)
    with pytest.raises(CxrTriageError, match=words):
        load_settings()


def test_in_a_browser_one_key_signs_in(app, site, page_for, provider):
    # Another site, as the browser sees it, so that the cookies must cross back.
    provider.url = provider.url.replace("127.0.0.1", "localhost")
    configure(app, public_url=site, oidc_issuer=provider.url)
    page = page_for()
    page.goto("/account")
    assert_accessible(page)
    page.keyboard.press("Enter")
    page.wait_for_url(f"{site}/account")
    assert "You use single sign-on" in page.inner_text("main")
