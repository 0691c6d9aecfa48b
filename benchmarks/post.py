"""`POST /api/v1/cases` from 1 and 32 clients, beside the usual stack's server.

    python -m benchmarks.post

Any answer but 201 with a judged case stops the run.
"""

import time
from statistics import median, quantiles

from benchmarks.chests import PANEL, SMALL, Chests, name_size
from benchmarks.floor import measure_floor
from benchmarks.served import serve, serve_usual
from benchmarks.tables import at_least, at_most, name_ratio, print_headings, print_row

# By clients: the cases sent to us and to the usual stack, which is given fewer to save time.
CASES = {1: (100, 25), 32: (256, 64)}


def measure(served, chests, cases, clients):
    """Cases a second, the server's processor ms for each, and each one's seconds."""
    served.post_cases(chests, 4, min(clients, 4))
    cpu, started = served.cpu_seconds(), time.perf_counter()
    times = served.post_cases(chests, cases, clients)
    rate = cases / (time.perf_counter() - started)
    cpu_ms = 1000 * (served.cpu_seconds() - cpu) / cases
    served.delete_originals()
    return rate, cpu_ms, times


def main():
    print_headings(
        "image",
        "clients",
        "cases/s: cxr-triage / usual",
        "ratio (target 10x)",
        "at the floor",
        "CPU ms a case",
        "our median, p99 in ms",
        "p99 / median (target 3x)",
    )
    with serve() as ours, serve_usual() as usual:
        for size in (SMALL, PANEL):
            chests = Chests(size)
            floor = measure_floor(chests)
            for clients, (our_cases, their_cases) in CASES.items():
                rate, cpu, times = measure(ours, chests, our_cases, clients)
                their_rate, their_cpu, _ = measure(usual, chests, their_cases, clients)
                middle, tail = median(times), quantiles(times, n=100, method="inclusive")[-1]
                print_row(
                    name_size(size),
                    clients,
                    f"{rate:.1f} / {their_rate:.1f}",
                    at_least(rate / their_rate, 10),
                    name_ratio(floor.best_rate(one_at_a_time=clients == 1) / their_rate, 10),
                    f"{cpu:.0f} / {their_cpu:.0f}",
                    f"{1000 * middle:.0f}, {1000 * tail:.0f}",
                    at_most(tail / middle, 3),
                )


if __name__ == "__main__":
    main()
