"""Times the dashboard over HTTP for each period, on a small store and a large one, turn about.

python -m benchmarks.dashboard [--postgresql] [--cases 1000000]
"""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack
from datetime import date, timedelta
from pathlib import Path
from types import SimpleNamespace

import httpx2
from fastapi.testclient import TestClient
from sqlalchemy import select

from benchmarks.synthetic_store import fill_store
from cxr_triage.cases.tables import Case
from cxr_triage.dashboard.hooks import Tallier
from cxr_triage.dashboard.periods import PRESET_NAMES
from cxr_triage.dashboard.tallies import FOLD_EVERY
from cxr_triage.logs import configure_logs
from cxr_triage.service import create_app
from cxr_triage.settings import Settings
from tests.browser import serve, session_headers
from tests.servers import run_postgresql

SMALL = 10_000
ROUTES = {"page": "/dashboard", "JSON": "/api/v1/dashboard", "CSV": "/api/v1/dashboard.csv"}
QUERIES = {name: {"period": preset} for preset, name in PRESET_NAMES.items()}
QUERIES["Two dates"] = {"first": date.today() - timedelta(700), "last": date.today() - timedelta(9)}

# No radiograph is judged, so the model need only say what the synthetic distances are drawn from.
DECILES = statistics.NormalDist(4, 1).quantiles(10)
MODEL = SimpleNamespace(
    bundle=SimpleNamespace(id="synthetic", calibration=SimpleNamespace(distance_deciles=DECILES))
)


def open_site(stack: ExitStack, cases: int, postgresql: bool) -> httpx2.Client:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    url = f"{stack.enter_context(run_postgresql())}/postgres" if postgresql else None
    app = create_app(Settings(data_dir=folder, database_url=url, serve_runs_jobs=False), MODEL)
    fill_store(app.state.database, cases)
    started, cpu = time.perf_counter(), time.process_time()
    stack.enter_context(TestClient(app))  # Runs the start, which fills the tallies.
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    print(f"{cases:,} cases: first start in {seconds:.1f} s ({cpu:.1f} s of CPU)", flush=True)
    time_intake(app)
    site = stack.enter_context(serve(app))
    headers = session_headers(app, "radiologist")
    return stack.enter_context(httpx2.Client(base_url=site, headers=headers, trust_env=False))


def time_intake(app) -> None:
    """Tallies the newest cases again, leaving as many changes unfolded as there can be."""
    tallier, newest = Tallier(), select(Case).order_by(Case.received_at.desc())
    with app.state.database.writing() as session:
        cases = session.scalars(newest.limit(20 * FOLD_EVERY - 1)).all()
        started, cpu = time.perf_counter(), time.process_time()
        for case in cases:
            tallier.add_case(session, case)
        wall, cpu = time.perf_counter() - started, time.process_time() - cpu
    each = 1000 / len(cases)
    print(f"  tallying a case: {each * wall:.2f} ms ({each * cpu:.2f} ms of CPU), folds included")


def time_requests(clients: list[httpx2.Client], path: str, query: dict, rounds: int) -> str:
    walls, cpus = [[], []], [[], []]
    for _ in range(1 + rounds):
        for client, wall, cpu in zip(clients, walls, cpus, strict=True):
            started, used = time.perf_counter(), time.process_time()
            client.get(path, params=query).raise_for_status()
            wall.append(1000 * (time.perf_counter() - started))
            cpu.append(1000 * (time.process_time() - used))
    columns = (
        [statistics.quantiles(wall[1:], n=20)[-1] for wall in walls],
        [statistics.median(cpu[1:]) for cpu in cpus],
    )
    return " | ".join(
        f"{small:.1f} | {large:.1f} | {large / small:.2f}" for small, large in columns
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--postgresql", action="store_true", help="on clusters of its own")
    options = parser.parse_args()
    configure_logs("warning")
    with ExitStack() as stack:
        clients = [open_site(stack, n, options.postgresql) for n in (SMALL, options.cases)]
        sizes = f"{SMALL:,} | {options.cases:,} | ratio"
        print(f"| ms | period | 95th percentile: {sizes} | median CPU: {sizes} |")
        print("|---" * 8 + "|")
        for route, path in ROUTES.items():
            for name, query in QUERIES.items():
                figures = time_requests(clients, path, query, options.rounds)
                print(f"| {route} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
