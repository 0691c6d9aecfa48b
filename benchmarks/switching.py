"""A real server's memory and answers while a candidate runs in shadow, and while bundles switch.

    python -m benchmarks.switching [--cases 64] [--clients 32]

Any answer but 201 stops it.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from sqlalchemy import func, select

from benchmarks.chests import PANEL, Chests
from benchmarks.memory import LIMIT_MB
from benchmarks.served import serve
from benchmarks.tables import mark, print_headings, print_row
from cxr_triage.cases.reviewed import open_store
from cxr_triage.cases.tables import Case
from cxr_triage.lifecycle import roles
from cxr_triage.lifecycle.shelf import Shelf
from cxr_triage.lifecycle.tables import Judgement
from cxr_triage.settings import Settings
from tests.bundles import vary_bundle
from tests.jobs import wait_until


def measure(served, shelf, cases, clients):
    chests, first_id = Chests(PANEL), roles.read_state(shelf.database).serving_id

    def ask(query):
        with shelf.database.reading() as session:
            return session.scalar(query)

    def report(phase, times):
        peak = served.megabytes("VmHWM")
        milliseconds = (f"{1000 * seconds:,.0f}" for seconds in (median(times), max(times)))
        print_row(phase, len(times), *milliseconds, mark(f"{peak:.0f}", peak < LIMIT_MB))

    def post_until_judged_by(bundle_id):
        times = served.post_cases(chests, cases, clients)
        while ask(select(Case.model_id).order_by(Case.received_at.desc())) != bundle_id:
            times += served.post_cases(chests, clients, clients)
        return times

    def switch_under_load(change, bundle_id):
        stored = select(func.count(Case.id))
        before = ask(stored)
        with ThreadPoolExecutor(1) as thread:
            posting = thread.submit(post_until_judged_by, bundle_id)
            wait_until(lambda: ask(stored) > before)
            change()
            return posting.result()

    def promote():
        with shelf.database.writing() as session:
            roles.promote(session, first_id, candidate.id, "benchmark")

    report("one bundle", served.post_cases(chests, cases, clients))
    candidate = vary_bundle(served.folder / "candidate")
    roles.add_candidate(shelf, candidate, "benchmark")
    served.post_cases(chests, 4)
    while not ask(select(func.count()).select_from(Judgement)):
        time.sleep(1)
    report("with a candidate in shadow", served.post_cases(chests, cases, clients))
    served.delete_originals()
    report("across a promotion", switch_under_load(promote, candidate.id))
    rollback = switch_under_load(lambda: roles.roll_back(shelf, "benchmark"), first_id)
    report("across a rollback", rollback)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=64)
    parser.add_argument("--clients", type=int, default=32)
    options = parser.parse_args()
    print_headings("", "cases", "median ms", "slowest ms", f"peak MB so far (under {LIMIT_MB})")
    with serve() as served:
        settings = Settings(data_dir=served.folder / "data")
        with open_store(settings) as store:
            measure(served, Shelf(settings, *store), options.cases, options.clients)


if __name__ == "__main__":
    main()
