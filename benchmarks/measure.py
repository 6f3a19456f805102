"""Timing, memory and tables for the benchmark suites."""

import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def once(call: Callable[..., Any], *args: Any, **options: Any) -> tuple[Any, float]:
    """The result and the seconds taken."""
    start = time.perf_counter()
    return call(*args, **options), time.perf_counter() - start


def timed(call: Callable[..., Any], *args: Any, **options: Any) -> tuple[Any, float]:
    """The result and the seconds taken: the median of up to five runs, if they fit in 2 s."""
    seconds: list[float] = []
    while len(seconds) < 5 and sum(seconds) < 2:
        result, taken = once(call, *args, **options)
        seconds.append(taken)
    return result, statistics.median(seconds)


def in_turns(calls: Sequence[Callable[..., Any]], *args: Any) -> list[tuple[Any, float]]:
    """Each call's result and median seconds in five rounds, so that a slow spell hits all alike."""
    rounds = [[once(call, *args) for call in calls] for _ in range(5)]
    return [(runs[0][0], statistics.median(taken for _, taken in runs)) for runs in zip(*rounds)]


def isolated(call: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    """The result of a call in a new process, and the peak memory of that process in GB (Linux)."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, call, *args).result()


def _with_peak(call: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    result = call(*args)
    # Unlike getrusage, this high-water mark is not inherited from the parent process.
    kibibytes = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return result, int(kibibytes) * 1024 / 1e9


def table(rows: Iterable[dict[str, Any]]) -> str:
    """A Markdown table with floats to three digits. Rows are echoed as they arrive."""
    lines: list[list[str]] = []
    for row in rows:
        lines = lines or [list(row), ["---"] * len(row)]
        lines.append([_cell(value) for value in row.values()])
        print("  ", *lines[-1], sep="  ", file=sys.stderr, flush=True)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
    return f"{value:,}" if type(value) is int else str(value)
