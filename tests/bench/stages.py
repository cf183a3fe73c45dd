"""Where the time of the hardest cases goes, and the floor that their arithmetic sets."""

import argparse
import time
from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from oracles import moons_and_circles

import kwnb
from kwnb._support import _threads
from kwnb.gaussians import _bures, _expansions, _feature_costs, _summarising
from kwnb.landmarks._nystrom import SUBSAMPLE_SIZE

from . import cohorts, hipc
from .distances import digit_halves, from_arrays, hipc_pair
from .timing import product_seconds, shown


def kernel_operations(n, points):
    """Between n points and these. An exponential takes about 25."""
    return n * len(points) * (2 * points.shape[1] + 25)


def summary_operations(result, kernel, table, *_):
    n, summary = len(table.points), result[0]
    if summary.factor is None:
        return 0
    r, pivoted = len(summary.mean), n if n <= 2 * SUBSAMPLE_SIZE else SUBSAMPLE_SIZE
    return kernel_operations(n, summary.table.points) + (n + pivoted) * r**2 + 4 / 3 * r**3


def cross_operations(result, a, b):
    products = (a.factor is not None) * len(a.mean) + (b.factor is not None) * b.rank
    return kernel_operations(len(a.mean), b.table.points) + 2 * a.rank * len(b.mean) * products


def spectrum_operations(result, M, epsilon):
    return len(M) ** 2 * M.shape[1] + 4 / 3 * len(M) ** 3


STAGES = [
    ("summaries", _summarising, "fit_expansion", summary_operations),
    ("bounds", _feature_costs, "cost_lower_bounds", lambda *_: 0),
    ("cross matrices", _expansions.Expansion, "products", cross_operations),
    ("spectra", _bures, "fast_cross_term", spectrum_operations),
    ("spectra", _bures, "exact_cross_term", spectrum_operations),
]


def profile(call):
    """Each stage's share of the time on one thread, and the floating-point operations of one call."""
    spent, operations, runs = Counter(), [], 0

    def timed(stage, function, count):
        def wrapper(*arguments):
            start = time.perf_counter()
            result = function(*arguments)
            spent[stage] += time.perf_counter() - start
            operations.append(count(result, *arguments))
            return result

        return wrapper

    with ExitStack() as stack, _threads.thread_limit(1):
        for stage, module, name, count in STAGES:
            stack.enter_context(patch.object(module, name, timed(stage, getattr(module, name), count)))
        start = time.perf_counter()
        while (whole := time.perf_counter() - start) < 3:
            call()
            runs += 1
    shares = [spent[stage] / whole for stage in dict.fromkeys(stage for stage, *_ in STAGES)]
    return whole / runs, [*shares, 1 - sum(shares)], np.sum(operations) / runs


def cases(path):
    plane, million, digits = moons_and_circles(1000), moons_and_circles(1_000_000), digit_halves()
    yield "2-D, 1,000 a side, γ = 1", lambda: from_arrays(1, *plane)
    yield "2-D, 1,000 a side, γ = 10", lambda: from_arrays(10, *plane)
    yield "digits", lambda: from_arrays(*digits)
    yield "2-D, 1,000,000 a side", lambda: from_arrays(10, *million)
    if path:
        cohorts.PATHS["hipc"] = path
        pair, cells = hipc_pair(), hipc.load(path)[0]
        yield "HIPC, 6,000 cells each", lambda: from_arrays(*pair)
        yield "all HIPC pairs", lambda: kwnb.Cohort(cells, sample="sample", label="population").pairwise()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hipc", help="the path of hipc.npz")
    path, rate = parser.parse_args().hipc, 2 * 4000**3 / product_seconds()
    print(f"The matrix product runs at {rate / 1e9:.0f} GFlop/s.\n")
    print("| Case | One thread | Summaries | Bounds | Cross matrices | Spectra | The rest | GFlop | Floor |")
    print("|---" * 9 + "|")
    for case, call in cases(path):
        call()  # compiles
        serial, shares, operations = profile(call)
        cells = [case, shown(serial), *map("{:.0%}".format, shares), f"{operations / 1e9:.3g}"]
        print("| " + " | ".join([*cells, shown(operations / rate)]) + " |", flush=True)
