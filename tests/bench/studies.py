"""Benchmarks of cohorts and permutation tests."""

import numpy as np
from oracles import gaussian_squared, mixture_squared, rbf_by_product

import kwnb

from . import hipc
from .timing import at_most, baseline_seconds, faster, peak_megabytes, product_seconds, seconds, shown


def hipc_cohort(path):
    if not path:
        return
    cells = hipc.load(path)[0]

    def all_pairs(table=cells):
        return kwnb.Cohort(table, sample="sample", label="population").pairwise()

    all_pairs(cells[cells["sample"] < 2])  # compiles
    note = f"{peak_megabytes(all_pairs):.0f} MB above the data"
    case = "all 120 pairs of the 16 whole HIPC samples"
    at_most(case, seconds(all_pairs), "matrix product", product_seconds(), 12, note)


def permutations(path):
    if not path:
        return
    rng, kernel = np.random.default_rng(0), rbf_by_product(hipc.GAMMA)
    (X, labels_x), (Y, labels_y) = (hipc.draw(path, sample, 1000, rng) for sample in (0, 1))

    def test(*labels, **options):
        return seconds(lambda: kwnb.two_sample_test(X, Y, *labels, kernel=kwnb.RBF(hipc.GAMMA), **options))

    test(labels_x, labels_y, statistic="mixture", n_permutations=1)  # compiles
    theirs = 1000 * baseline_seconds(lambda: gaussian_squared(kernel, X, Y))
    mixtures = 1000 * baseline_seconds(lambda: mixture_squared(kernel, X, labels_x, Y, labels_y))
    note = (
        f'with by_component {shown(test(labels_x, labels_y))}; "mixture" with by_component '
        f"{shown(test(labels_x, labels_y, statistic='mixture'))}, against {shown(mixtures)} without"
    )
    faster("999 permutations, 1,000 HIPC cells a side", test(), "careful NumPy × 1,000", theirs, 50, note)


CASES = [hipc_cohort, permutations]
