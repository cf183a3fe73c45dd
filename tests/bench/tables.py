"""Benchmarks of a mixed table and of a study of counts."""

import numpy as np
import pandas as pd

import kwnb

from .count_figures import ours, transcriptome
from .threads import long_job
from .timing import peak_megabytes


def orders(n):
    """Mixed columns."""
    rng = np.random.default_rng(n)
    numbers = pd.DataFrame(rng.lognormal(size=(n, 6)) * 10.0 ** np.arange(6)).add_prefix("amount ")
    categories = {f"kind {k}": rng.choice(list("abcdefghijkl")[:k], n) for k in (2, 3, 5, 7, 9, 12)}
    return numbers.mask(rng.random(numbers.shape) < 0.02).assign(**categories)


def table_test(table):
    X, Y = table(200_000), table(40_000)
    case = "a test of 200,000 rows against 40,000, in 12 columns, with its summary"
    yield from long_job(case, lambda: kwnb.two_sample_test(X, Y).summary())


def genes():
    """Simulated counts."""
    return transcriptome(60_000)


def counts(data):
    cells = data()

    def test():
        return ours(cells, True).to_frame()

    note = f"{peak_megabytes(test):.0f} MB above the data"
    yield from long_job("`Cohort.test` on 60,000 cells × 15,000 genes", test, note)


CASES = [(table_test, orders), (counts, genes)]
