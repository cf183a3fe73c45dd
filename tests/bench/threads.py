"""What a second thread gains."""

import time
from timeit import timeit
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from kwnb._support import _threads

from .timing import line, product_seconds, relative, seconds, shown

HEADER = "Job", "Worse on", "One thread", "Gain", "On the other", "Tasks"


def independent_tasks(call):
    """Run a call, and count the tasks of its longest parallel loop."""
    loops, on_threads = [(0, 1)], _threads._on_threads

    def counting(work, tasks, *arguments):
        start, found = time.perf_counter(), on_threads(work, tasks, *arguments)
        loops.append((time.perf_counter() - start, len(tasks)))
        return found

    with patch.object(_threads, "_on_threads", counting):
        call()
    return max(loops)[1]


class Scaling(NamedTuple):
    case: str
    one: float
    gain: float
    tasks: int

    @property
    def slowness(self):
        return 1 / self.gain

    def with_other(self, data, other):
        tasks, other = f"{self.tasks:,}" if self.tasks > 1 else "", f"{other.gain:.2f}×" if other else ""
        return line(self.case, data, shown(self.one), f"{self.gain:.2f}×", other, tasks)


def scaling(case, call):
    """Time one thread and two in turns, at least twice and for 10 seconds. A first run counts the tasks."""
    tasks, times = independent_tasks(call), []
    while len(times) < 2 or np.sum(times) < 10:
        with threadpool_limits(1):
            one = timeit(call, number=1)
        with threadpool_limits(2):
            times.append((one, timeit(call, number=1)))
    one, two = np.transpose(times)
    return Scaling(case, np.median(one), np.median(one / two), tasks)


def long_job(case, call, note=""):
    """Yield a job's gain from a second thread, and its time in matrix products. Return that time."""
    yield scaling(case, call)
    ours = seconds(call, budget=3)
    yield relative(case, ours, "matrix product", product_seconds(), note)
    return ours
