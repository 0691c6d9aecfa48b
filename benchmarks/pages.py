"""Times what a reader waits for, over HTTP and in a browser, on a small store and a large one.

python -m benchmarks.pages [--keep DIR] [--postgresql] [--cases 1000000]

Every synthetic case shows the same real radiograph, 1841 x 1955 at 15 bits. A search is timed to
its first answer; one whose filters together match few cases then goes on in further requests.
The processor time is that of the server's process, so it leaves out PostgreSQL's. Needs Linux.
"""

import argparse
import hashlib
import random
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

import httpx2
from sqlalchemy import select, text

from benchmarks.browsing import add_page, open_browser, sign_in
from benchmarks.synthetic_store import (
    FAMILY_NAMES,
    GIVEN_NAMES,
    add_deliveries,
    add_latents,
    fill_store,
)
from benchmarks.tables import at_most, print_headings, print_row
from cxr_triage.cases.images import ImageStore
from cxr_triage.cases.tables import Case
from cxr_triage.clusters.grouping import Grouper
from cxr_triage.clusters.tables import Latent
from cxr_triage.database import open_database
from cxr_triage.imaging import read_radiograph
from cxr_triage.settings import Settings
from cxr_triage.triage import Triage, load_bundle
from tests.browser import LAPTOP, PORTRAIT_4K
from tests.real import pydicom_sample
from tests.servers import run_postgresql, run_service

SMALL = 10_000
TARGET = 2
# A slow row ends early, once it has had this long and this many rounds.
ROW_SECONDS, MIN_ROUNDS = 20, 3
# Far less than anyone takes to read a radiograph, and the time in which the next one loads.
READING_MS = 1000

# From the key press to the end of the frame that first holds the next radiograph.
TIME_TO_NEXT_CASE = """() => {
  window.shown = new Promise((resolve, fail) => addEventListener("keydown", ({ timeStamp }) => {
    setTimeout(() => fail(new Error("No next case: has this store's worklist run out?")), 10000);
    const pane = document.getElementById("current");
    const before = pane.dataset.shown;
    new MutationObserver((_, observer) => {
      if (!pane.dataset.shown || pane.dataset.shown === before) return;
      observer.disconnect();
      setTimeout(() => resolve(performance.now() - timeStamp));
    }).observe(pane, { attributeFilter: ["data-shown"] });
  }, { once: true }));
}"""


class Site(NamedTuple):
    cases: int
    url: str
    headers: dict[str, str]
    client: httpx2.Client
    reviewed: list[str]
    unreviewed: list[str]
    pid: int

    def cpu_seconds(self) -> float:
        """By the clock that `clock_getcpuclockid` names: /proc counts in steps of 10 ms."""
        return time.clock_gettime(~self.pid << 3 | 2)


class Timing(NamedTuple):
    cpu: float
    elapsed: float


Request = Callable[[Site], httpx2.Response]
chance = random.Random(0)


def search(scope: str = "all", **fields: object) -> Request:
    """A field that is a function of the store's size is drawn anew for each request."""

    def send(site: Site) -> httpx2.Response:
        body = {k: v(site.cases) if callable(v) else v for k, v in fields.items()}
        return site.client.post("/reading/search", json={"scope": scope, **body})

    return send


def get(path: str) -> Request:
    return lambda site: site.client.get(path)


def of_case(path: str, kind: str = "reviewed", **body: object) -> Request:
    def send(site: Site) -> httpx2.Response:
        url = path.format(chance.choice(getattr(site, kind)))
        return site.client.post(url, json=body) if body else site.client.get(url)

    return send


def search_trail(site: Site) -> httpx2.Response:
    return site.client.post("/admin/audit", data={"patient": any_patient_id(site.cases)})


def any_patient_id(cases: int) -> str:
    return f"syn-{chance.randrange(cases // 3):07}"


def any_family_name(_: int) -> str:
    return chance.choice(FAMILY_NAMES[:200])


def any_day(_: int) -> str:
    return f"{date.today() - timedelta(chance.randrange(700)):%d %b %Y}"


REQUESTS = {
    "worklist page": get("/worklist"),
    "worklist rows": search("waiting"),
    "worklist, by name": search("waiting", patient=any_family_name),
    "all cases": search(),
    "patient ID": search(patient=any_patient_id),
    "family name": search(patient=any_family_name),
    "commonest family name": search(patient=FAMILY_NAMES[0]),
    "first three letters": search(patient=lambda cases: any_family_name(cases)[:3]),
    "whole name": search(patient=lambda n: f"{chance.choice(GIVEN_NAMES)} {any_family_name(n)}"),
    "accession": search(accession=lambda cases: f"acc{chance.randrange(cases):08}"),
    "study date": search(day=any_day),
    "arrived in the last week": search(since=(datetime.now(UTC) - timedelta(7)).isoformat()),
    "decision": search(label="covid19"),
    "reason": search(reason="lateral_view"),
    "source: sender": search(sender="PACS3"),
    "source: way in": search(door="stow"),
    "name, decision and source": search(patient=FAMILY_NAMES[0], label="covid19", sender="ris"),
    "filters that nothing matches": search(door="api", sender="PACS3"),
    "GET /api/v1/cases": get("/api/v1/cases"),
    "GET /api/v1/cases, two filters": get("/api/v1/cases?label=covid19&door=api"),
    "GET /api/v1/cases, two that nothing matches": get("/api/v1/cases?label=normal&priority=high"),
    "a case's study": of_case("/api/v1/cases/{}/study"),
    "viewer: a case": of_case("/reading/cases/{}/open", skip=[]),
    "similar cases, of a reviewed case": of_case("/api/v1/cases/{}/similar"),
    "similar cases, of a new case": of_case("/api/v1/cases/{}/similar", "unreviewed"),
    "groups": get("/groups"),
    "models": get("/admin/models"),
    "deliveries": get("/api/v1/deliveries"),
    "deliveries that failed": get("/api/v1/deliveries?state=failed"),
    "deliveries, to a destination that has none": get("/api/v1/deliveries?destination=ris"),
    "destinations": get("/api/v1/destinations"),
    "audit trail": get("/admin/audit"),
    "audit trail, by patient": search_trail,
    "dashboard, 30 days": get("/dashboard?period=30d"),
    "dashboard, all time": get("/dashboard?period=all"),
}


def prepare_store(settings: Settings, cases: int) -> None:
    with closing(open_database(settings)) as database:
        with database.reading() as session:
            if session.scalar(select(Case.id).limit(1)):
                return
        data = pydicom_sample("RG1_UNCR.dcm").read_bytes()
        sha256 = hashlib.sha256(data).hexdigest()
        images = ImageStore(settings)
        images.put(sha256, data)
        triage = Triage(bundle := load_bundle(settings.bundle))
        assessment = triage.assess(read_radiograph(data))
        fill_store(database, cases, model_id=bundle.id, sha256=sha256, saliency=assessment.saliency)
        add_deliveries(database)
        add_latents(database, bundle.id, assessment.forward.evidence.features.shape[1])
        if not database.is_sqlite:
            with database.writing() as session:
                session.execute(text("ANALYZE"))  # As autovacuum would have, over the years.
        started = time.process_time()
        Grouper(database, images, triage, bundle.id, "benchmark").run()
        seconds = time.process_time() - started
        print(f"Stored {cases:,} cases, and grouped them in {seconds:.0f} CPU s.", file=sys.stderr)


def draw_cases(settings: Settings) -> list[list[str]]:
    """Some that are reviewed, and some that are not. Their ids are random, so the first will do."""
    has_latent = Case.id.in_(select(Latent.case_id))
    with closing(open_database(settings)) as database, database.reading() as session:
        some = select(Case.id).order_by(Case.id).limit(1000)
        return [session.scalars(some.where(kind)).all() for kind in (has_latent, ~has_latent)]


def open_site(stack: ExitStack, folder: Path, cases: int, postgresql: bool) -> Site:
    data_dir = folder / str(cases)
    url = f"{stack.enter_context(run_postgresql())}/postgres" if postgresql else None
    prepare_store(settings := Settings(data_dir=data_dir, database_url=url), cases)
    service = stack.enter_context(run_service(data_dir, CXR_TRIAGE_DATABASE_URL=url or ""))
    headers = sign_in(data_dir, "Benchmark Admin", url, role="admin")
    client = httpx2.Client(base_url=service.url, headers=headers, trust_env=False, timeout=60)
    stack.enter_context(client)
    return Site(cases, service.url, headers, client, *draw_cases(settings), service.process.pid)


def time_request(sites: list[Site], request: Request, rounds: int) -> list[list[Timing]]:
    """The stores take turns, so that the machine's other work weighs on both alike."""
    times: list[list[Timing]] = [[] for _ in sites]
    end = time.perf_counter() + ROW_SECONDS
    for done in range(1 + rounds):
        if done > MIN_ROUNDS and time.perf_counter() > end:
            break
        for site, taken in zip(sites, times, strict=True):
            used, started = site.cpu_seconds(), time.perf_counter()
            request(site).raise_for_status()
            taken.append(Timing(site.cpu_seconds() - used, time.perf_counter() - started))
    return [taken[1:] for taken in times]


def time_verdicts(sites: list[Site], viewport: dict[str, int], rounds: int) -> list[list[Timing]]:
    """The processor time includes loading the case after the next."""
    times: list[list[Timing]] = [[] for _ in sites]
    with open_browser() as browser:
        pages = [add_page(browser, site.url, site.headers, viewport) for site in sites]
        for page in pages:
            page.goto("/cases/next")
            page.wait_for_selector("#current[data-shown]")
            page.wait_for_timeout(READING_MS)
        for _ in range(rounds):
            for site, page, taken in zip(sites, pages, times, strict=True):
                used = site.cpu_seconds()
                page.keyboard.press("1")
                page.evaluate(TIME_TO_NEXT_CASE)
                page.keyboard.press("Enter")
                elapsed = page.evaluate("() => window.shown") / 1000
                page.wait_for_timeout(READING_MS)
                taken.append(Timing(site.cpu_seconds() - used, elapsed))
    return times


def print_times(name: str, times: list[list[Timing]]) -> None:
    medians = [[1000 * median(clock) for clock in zip(*taken, strict=True)] for taken in times]
    cells = [name]
    for small, large in zip(*medians, strict=True):
        cells += [f"{small:.1f} / {large:.1f}", at_most(large / small, TARGET)]
    slow = quantiles([1000 * elapsed for _, elapsed in times[-1]], n=20, method="inclusive")[-1]
    print_row(*cells, f"{slow:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--verdicts", type=int, default=20, help="for each screen and store")
    parser.add_argument("--keep", type=Path, help="a folder for SQLite stores, to use them again")
    parser.add_argument("--postgresql", action="store_true", help="on clusters of its own")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sites = [open_site(stack, folder, n, options.postgresql) for n in (SMALL, options.cases)]
        ratio = f"ratio (target {TARGET}x)"
        sizes = f"median ms at {SMALL:,} / {options.cases:,} cases"
        print_headings(sizes, "server's CPU", ratio, "elapsed", ratio, "95th percentile, large")
        for name, request in REQUESTS.items():
            print_times(name, time_request(sites, request, options.rounds))
        for screen in (LAPTOP, PORTRAIT_4K) if options.verdicts else ():
            times = time_verdicts(sites, screen, options.verdicts)
            print_times(f"verdict to next case, {screen['width']} x {screen['height']}", times)


if __name__ == "__main__":
    main()
