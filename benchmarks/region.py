"""What a region of 100 hospitals needs, from the measured cost of a full-size case.

python -m benchmarks.region
"""

import sqlite3
from contextlib import closing

from benchmarks.chests import PANEL, Chests
from benchmarks.served import serve
from benchmarks.tables import print_headings, print_row

CASES_A_DAY = 100 * 300
BUSIEST_HOUR_SHARE = 0.15
CASES = 100


def measure_database(served):
    with closing(sqlite3.connect(served.folder / "data/cxr-triage.db")) as database:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return database.execute(query).fetchone()[0]


def main():
    chests = Chests(PANEL)
    with serve() as served:
        served.post_cases(chests, 4)
        cpu, stored = served.cpu_seconds(), measure_database(served)
        served.post_cases(chests, CASES)
        cpu = (served.cpu_seconds() - cpu) / CASES
        stored = (measure_database(served) - stored) / CASES
    size, rate = len(chests.make()), CASES_A_DAY * BUSIEST_HOUR_SHARE / 3600
    a_year = 365 * CASES_A_DAY
    print_headings("", "a case", "the region needs")
    print_row("cases", "", f"{CASES_A_DAY:,} a day; {rate:.2f} a second in the busiest hour")
    print_row("processor", f"{1000 * cpu:.0f} ms", f"{cpu * rate:.0%} of one core in that hour")
    print_row("network", f"{size / 1e6:.0f} MB", f"{8 * size * rate / 1e6:.0f} Mbit/s in that hour")
    print_row("originals", f"{size / 1e6:.0f} MB", f"{size * a_year / 1e12:.0f} TB a year")
    yearly = f"{a_year / 1e6:.0f} million cases and {stored * a_year / 1e9:.0f} GB a year"
    print_row("database", f"{stored / 1e3:.1f} kB", yearly)
    print_row("readers", "", f"{CASES_A_DAY // 10:,} reads a day for each tenth that is referred")


if __name__ == "__main__":
    main()
