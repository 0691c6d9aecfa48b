"""Timing, and Markdown tables that say plainly where a target is missed."""

import statistics
import time


def median_ms(*works, rounds=5, seconds=0.15):
    """The median time of each work, once warm. They take turns, so a busy spell falls on all."""
    times = [[] for _ in works]
    for work in works:
        work()
    for _ in range(rounds):
        for work, taken in zip(works, times, strict=True):
            end = time.perf_counter() + seconds
            while (start := time.perf_counter()) < end:
                work()
                taken.append(time.perf_counter() - start)
    return [1000 * statistics.median(taken) for taken in times]


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_headings(*headings):
    print_row(*headings)
    print("|---" * len(headings) + "|")


def mark(text, is_met):
    return text if is_met else f"{text} **missed**"


def at_least(ratio, target):
    return mark(f"{ratio:.{1 if target > 1 else 2}f}x", ratio >= target)


def at_most(ratio, target):
    return mark(f"{ratio:.2f}x", ratio <= target)
