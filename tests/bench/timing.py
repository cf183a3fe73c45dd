"""Timing a call beside its baseline, and printing the comparison."""

import time
import tracemalloc
from timeit import timeit
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits


def seconds(call, budget=1.5):
    """The median time of as many runs as fit the budget. A first run that is short only warms up."""
    time.sleep(0.3)  # BLAS threads spin for a while after their last job, and would take a core
    times = []
    while sum(times) < budget and len(times) < 300:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:] or times))


def warm_seconds(call, budget=2.0):
    call()
    return seconds(call, budget)


def interleaved_seconds(*calls, rounds=100):
    """The median time of each call. They take turns, so that a drift in speed hits all alike."""
    return np.median([[timeit(call, number=1) for call in calls] for _ in range(rounds)], axis=0)


def baseline_seconds(call):
    """The baseline at whichever BLAS thread count suits it best."""
    with threadpool_limits(1):
        serial = seconds(call)
    return min(serial, seconds(call))


def beside(call, baseline):
    """The times of a call and of its baseline. They take three turns each, since a machine's speed drifts."""
    call()
    return np.median([(seconds(call), baseline_seconds(baseline)) for _ in range(3)], axis=0)


def product():
    """The yardstick: one 4000 × 4000 float64 matrix product."""
    A = np.random.default_rng(0).normal(size=(4000, 4000))
    return lambda: A @ A


def product_seconds():
    return seconds(product(), budget=2.5)


def peak_megabytes(call):
    """The most memory that NumPy and Python held during the call, above what they held before."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def shown(time_taken):
    return f"{time_taken:.3g} s" if time_taken >= 1 else f"{1000 * time_taken:.3g} ms"


class Row(NamedTuple):
    case: str
    ours: float
    baseline: str
    result: str
    slowness: float  # kwnb's time over the baseline's, which picks the worse data set
    note: str

    def __str__(self):
        return line(self.case, shown(self.ours), self.baseline, self.result, self.note)

    def with_other(self, data, other):
        """This row with the name of its data set, and the result on the other one."""
        results = self.result, other.result.split()[0] if other else ""
        return line(self.case, data, shown(self.ours), self.baseline, *results, self.note)


def line(*cells):
    return "| " + " | ".join(cells) + " |"


def faster(case, ours, baseline, theirs, note=""):
    return Row(
        case, ours, f"{baseline}, {shown(theirs)}", f"{theirs / ours:.3g}× faster", ours / theirs, note
    )


def relative(case, ours, baseline, theirs, note=""):
    baseline, ratio = f"{baseline}, {shown(theirs)}", ours / theirs
    return Row(case, ours, baseline, f"{ratio:.{2 + (ratio < 0.1)}f}× its time", ratio, note)
