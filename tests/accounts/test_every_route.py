"""What must hold for every guarded route, those of later features too."""

import re

from fastapi.routing import iter_route_contexts

from cxr_triage.accounts.access import SAFE_METHODS, GuardedRoute, PageRoute
from tests.browser import session_headers


def list_requests(app, *kinds):
    return [
        (method, re.sub(r"{.*?}", "0", route.path))
        for route in iter_route_contexts(app.routes)
        if type(route.original_route) in kinds
        for method in route.methods
    ]


def find_refusals(client, requests, headers):
    answers = {each: client.request(*each, headers=headers) for each in requests}
    assert answers
    return {each: a.status_code == 403 and a.json()["code"] for each, a in answers.items()}


def test_no_change_is_made_by_a_cookie_alone(app, anonymous):
    changes = [r for r in list_requests(app, GuardedRoute, PageRoute) if r[0] not in SAFE_METHODS]
    cookie = {"Cookie": session_headers(app, "admin")["Cookie"]}
    assert find_refusals(anonymous, changes, cookie) == dict.fromkeys(changes, "invalid_csrf_token")


def test_a_radiologist_reaches_no_page_of_an_admins(app, anonymous):
    pages = [r for r in list_requests(app, PageRoute) if r[1].startswith(("/admin", "/deliveries"))]
    headers = session_headers(app, "radiologist")
    assert find_refusals(anonymous, pages, headers) == dict.fromkeys(pages, "forbidden")
