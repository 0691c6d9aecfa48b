"""Times sign-in, the session check and the audit trail's page and export, through the app.

python benchmarks/accounts.py [--events 3000000] [--database-url EMPTY_POSTGRESQL_DATABASE]
"""

import argparse
import re
import statistics
import tempfile
import time
import uuid
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from fastapi.testclient import TestClient
from sqlalchemy import insert, text

from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.accounts.users import invite_user
from cxr_triage.database import Database, now
from cxr_triage.logs import configure_logs
from cxr_triage.service import create_app
from cxr_triage.settings import Settings

PASSWORD = "marble otter fence 41"
ACTIONS = ("case.created", "case.listed", "case.listed", "case.viewed", "review.created")
SECONDS_APART = 10
CHUNK = 50_000


def case_id(number: int) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, str(number)))


def fill(database: Database, events: int) -> None:
    """Ten events a case. One key makes every case; 199 readers do the rest."""
    start = now() - timedelta(seconds=events * SECONDS_APART)
    for first in range(0, events, CHUNK):
        rows = [
            {
                "at": start + timedelta(seconds=n * SECONDS_APART),
                "actor": f"user:Reader {n % 199}#{n % 199}" if n % 5 else "key:pacs#1",
                "action": ACTIONS[n % 5],
                "case_id": case_id(n // 10),
            }
            for n in range(first, min(first + CHUNK, events))
        ]
        with database.writing() as session:
            session.connection().execute(insert(AuditEvent), rows)
    if not database.is_sqlite:  # As autovacuum would.
        with database.writing() as session:
            session.execute(text("ANALYZE"))


def measure(browser: TestClient, name: str, path: str, form: dict | None, runs: int = 40) -> None:
    times, cpu = [], time.process_time()
    for _ in range(runs):
        started = time.perf_counter()
        response = browser.get(path) if form is None else browser.post(path, data=form)
        times.append((time.perf_counter() - started) * 1000)
        assert response.status_code < 400, response.text
    worst = statistics.quantiles(times, n=20, method="inclusive")[-1]
    cpu = (time.process_time() - cpu) * 1000 / runs
    print(f"| {name} | {statistics.median(times):.1f} | {worst:.1f} | {cpu:.1f} |")


def run(settings: Settings, events: int) -> None:
    app = create_app(settings)
    with closing(app.state.record):
        fill(app.state.database, events)
        with app.state.database.writing() as session:
            token = invite_user(session, "admin", "admin", "", actor="benchmark").split("#")[1]
        browser = TestClient(app, follow_redirects=False)
        browser.post("/set-password", data={"token": token, "password": PASSWORD})

        print(f"| with {events:,} events, ms | median | 95th percentile | CPU |\n|---|---|---|---|")
        measure(browser, "sign-in", "/sign-in", {"name": "admin", "password": PASSWORD}, runs=10)
        measure(browser, "session check", "/session", None)
        page = browser.get("/account").text
        browser.headers["X-CSRF-Token"] = re.search(r'"csrf-token" content="(\w+)"', page)[1]
        day = str((now() - timedelta(seconds=events * SECONDS_APART / 2)).date())
        searches = {
            "newest events": {},
            "the oldest page": {"after": 101},
            "one day": {"first_day": day, "last_day": day},
            "one reader": {"actor": "user:Reader 7#7"},
            "a busy actor and action, no match": {"actor": "key:pacs#1", "action": "case.listed"},
            "one case and a busy actor": {"patient": case_id(7), "actor": "key:pacs#1"},
        }
        for name, form in searches.items():
            measure(browser, name, "/admin/audit", form)
        started = time.perf_counter()
        export = browser.post("/admin/audit/export", data={"action": "case.viewed"})
        rows = export.content.count(b"\n") - 1
        print(f"\nExport: {rows:,} rows, {rows / (time.perf_counter() - started):,.0f} a second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=3_000_000)
    parser.add_argument("--database-url")
    options = parser.parse_args()
    configure_logs("warning")
    with tempfile.TemporaryDirectory() as folder:
        run(Settings(data_dir=Path(folder), database_url=options.database_url), options.events)
