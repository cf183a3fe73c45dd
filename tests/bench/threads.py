"""What a second thread gains, and the most that 16 could."""

import sys
import threading
import time
from contextlib import ExitStack
from timeit import timeit
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from kwnb import *  # noqa: F403  (modules load lazily, and all must be there to be patched)
from kwnb._support import parallel_map

from .timing import at_most, line, product_seconds, seconds, shown

HEADER = (
    "Job",
    "Worse on",
    "One thread",
    "Gain",
    "On the other",
    "Serial fraction",
    "Tasks",
    "Most on 16 cores",
)


def independent_tasks(call):
    """Run a call, and count the tasks of its longest parallel step, with those that they can split into."""
    this_thread = threading.local()

    def with_width(work, *arguments):
        outer, this_thread.steps = getattr(this_thread, "steps", None), [(0, 1)]
        result = work(*arguments)
        (_, width), this_thread.steps = max(this_thread.steps), outer
        return result, width

    def counting_map(work, tasks, title=None):
        start = time.perf_counter()
        found = parallel_map(lambda task: with_width(work, task), tasks, title)
        this_thread.steps.append((time.perf_counter() - start, sum(width for _, width in found)))
        return [result for result, _ in found]

    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith("kwnb.") and "parallel_map" in vars(module):
                stack.enter_context(patch.object(module, "parallel_map", counting_map))
        return with_width(call)[1]


class Scaling(NamedTuple):
    case: str
    one: float
    gain: float
    tasks: int  # 1 where BLAS shares out the work

    @property
    def shortfall(self):
        return 1.7 / self.gain

    def with_other(self, data, other):
        serial = np.clip(2 / self.gain - 1, 0, 1)  # by Amdahl's law
        most = 1 / (serial + (1 - serial) / (min(self.tasks, 16) if self.tasks > 1 else 16))
        gain = f"{self.gain:.2f}×" + " **missed**" * int(self.shortfall > 1)
        tasks = f"{self.tasks:,}" if self.tasks > 1 else "BLAS's"
        other = f"{other.gain:.2f}×" if other else ""
        return line(self.case, data, shown(self.one), gain, other, f"{serial:.0%}", tasks, f"{most:.0f}×")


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


def long_job(case, call, target, note=""):
    """Yield a job's gain from a second thread, and its time in matrix products. Return that time."""
    yield scaling(case, call)
    ours = seconds(call, budget=3)
    yield at_most(case, ours, "matrix product", product_seconds(), target, note)
    return ours
