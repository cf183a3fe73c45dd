"""Timing a call: beside its baseline, or on one thread and on two."""

import time
import tracemalloc
from timeit import timeit

import numpy as np
from threadpoolctl import threadpool_limits

from .common import size, trials


def seconds(call, budget=1.5):
    """The median time of as many runs as fit the budget. A first run that is short only warms up."""
    time.sleep(size(0.3, 0))  # BLAS threads spin for a while after their last job, and would take a core
    times = [timeit(call, number=1)]
    while sum(times) < budget and len(times) < size(300, 1):
        times.append(timeit(call, number=1))
    return np.median(times[1:] or times)


def baseline_seconds(call):
    """The time at whichever number of BLAS threads suits the baseline best."""
    with threadpool_limits(1):
        serial = seconds(call)
    return min(serial, seconds(call))


def shown(time_taken):
    return f"{time_taken:.3g} s" if time_taken >= 1 else f"{1000 * time_taken:.3g} ms"


def beside(job, call, baselines, note=""):
    """Print the times of a call and of each named baseline. They take turns, as a machine's speed drifts."""
    call()  # compiles
    ours, *theirs = np.median(
        [[seconds(call), *map(baseline_seconds, baselines.values())] for _ in trials(3)], 0
    )
    others = [f"{name} {shown(taken)} ({taken / ours:.3g}×)" for name, taken in zip(baselines, theirs)]
    print(job, f"kwnb {shown(ours)}", *others, note, sep=" | ", flush=True)


def peak_megabytes(call):
    """The most memory that NumPy and Python held during the call, above what they held before."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def thread_gain(call):
    """The time on one thread over that on two. They take turns, at least twice and for 10 seconds."""
    times = []
    while len(times) < size(2, 1) or np.sum(times) < size(10, 0):
        with threadpool_limits(1):
            one = timeit(call, number=1)
        with threadpool_limits(2):
            times.append((one, timeit(call, number=1)))
    return np.median([one / two for one, two in times])


def large_job(job, call):
    """Print a call's time, its gain from a second thread, and its memory."""
    call()  # compiles
    gain, taken, memory = thread_gain(call), seconds(call, budget=3), peak_megabytes(call)
    print(job, shown(taken), f"gain {gain:.2f}", f"{memory:.0f} MB", sep=" | ", flush=True)
