"""Timing, and Markdown tables that say plainly where a target is missed."""

import statistics
import time


def median_ms(*works, rounds=5, seconds=0.15, clock=time.perf_counter):
    """The median time of each work, once warm. They take turns, so a busy spell falls on all."""
    times = [[] for _ in works]
    for work in works:
        work()
    for _ in range(rounds):
        for work, taken in zip(works, times, strict=True):
            end = time.perf_counter() + seconds
            while not taken or time.perf_counter() < end:
                start = clock()
                work()
                taken.append(clock() - start)
    return [1000 * statistics.median(taken) for taken in times]


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_headings(*headings):
    print_row(*headings)
    print("|---" * len(headings) + "|")


def mark(text, is_met):
    return text if is_met else f"{text} **missed**"


def name_ratio(ratio, target, is_met=True):
    """With more digits where rounding would make a miss read as the target itself."""
    digits = 1 if target > 2 else 2
    while not is_met and round(ratio, digits) == target:
        digits += 1
    return mark(f"{ratio:.{digits}f}x", is_met)


def at_least(ratio, target):
    return name_ratio(ratio, target, ratio >= target)


def at_most(ratio, target):
    return name_ratio(ratio, target, ratio <= target)
