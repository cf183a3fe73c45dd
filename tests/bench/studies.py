"""Benchmarks of cohorts and permutation tests."""

import warnings

import numpy as np
import pandas as pd
from oracles import gaussian_squared, rbf_by_product

import kwnb

from . import cohorts, hipc
from .distances import bcrxl_pair, hipc_pair
from .threads import long_job, scaling
from .timing import baseline_seconds, faster, peak_megabytes, product_seconds, relative, seconds, warm_seconds


def bcrxl_cells(n=None):
    """BCR-XL."""
    return cohorts.bcrxl(cohorts.path_of("bcrxl"))  # its samples have n = 2,500 cells already


def hipc_cells(n=None):
    """HIPC."""
    cells, _, samples = hipc.load(cohorts.path_of("hipc"))
    cells = cells.groupby("sample").sample(n, random_state=0) if n else cells
    # The test compares the patients within each lab, under the column names of BCR-XL.
    donor, condition = (pd.Categorical(samples[key])[cells["sample"]] for key in ("lab", "patient"))
    return cells.rename(columns={"sample": "file"}).assign(donor=donor, condition=condition)


def exact_pairs(data):
    cells = data()

    def all_pairs():
        return cohorts.paired(cells).pairwise()

    with warnings.catch_warnings(action="ignore", category=kwnb.AccuracyWarning):  # of the unequal sizes
        note = f"{peak_megabytes(all_pairs):.0f} MB above the data"
        yield from long_job("all 120 pairs of 16 whole labelled samples", all_pairs, note)


def debiased_pairs(data):
    cells, case = data(2500), "all 120 pairs of 16 labelled samples of 2,500 cells, debiased"
    yield from long_job(case, lambda: cohorts.paired(cells).pairwise(debiased=True))


def permutations(pair):
    gamma, X, labels_x, Y, labels_y = pair(1000, second=1)

    def test(*labels, statistic="gaussian"):
        return lambda: (
            kwnb.two_sample_test(X, Y, *labels, kernel=kwnb.RBF(gamma), statistic=statistic).by_component
        )

    yield from long_job(
        "a labelled test of 1,000 cells a side, with `by_component`", test(labels_x, labels_y, statistic=None)
    )
    case = "999 permutations of one distance, 1,000 cells a side"
    yield scaling(case, test())
    theirs = 1000 * baseline_seconds(lambda: gaussian_squared(rbf_by_product(gamma), X, Y))
    yield faster(case, seconds(test()), "careful NumPy × 1,000", theirs)
    yield from long_job("the same, with `by_component`", test(labels_x, labels_y))
    yield from long_job('the same, with `statistic="mixture"`', test(labels_x, labels_y, statistic="mixture"))


def group_test(data):
    cells = data(2500)

    def study(table):
        return lambda: cohorts.paired(table).test("condition", within="donor").to_frame()

    ours = yield from long_job("`Cohort.test` on 40,000 cells, with `to_frame()`", study(cells))
    more = pd.concat([cells] * 10, ignore_index=True)
    markers = more.select_dtypes(float).columns
    more[markers] += np.random.default_rng(0).normal(0, 0.1, (len(more), len(markers)))
    yield scaling(case := "the same, on 400,000 cells", study(more))
    yield relative(case, seconds(study(more)), "40,000 cells", ours)

    def points(table):
        result = cohorts.paired(table).test("condition", within="donor")
        return result._score_points  # by_point keeps its answer, and this computes it each time

    large, small = points(more), points(more[:120_000])
    note = f"{peak_megabytes(large):.0f} MB above the data"
    ours = yield from long_job("`by_point` on 400,000 cells", large, note)
    yield relative("the same", ours, "120,000 cells", seconds(small))


def kidney():
    """Kidney."""
    return cohorts.kidney(cohorts.path_of("kidney"))[0]


def hipc_as_patients():
    """HIPC."""
    patients, (cells, markers, _) = kidney()["patient"], hipc.load(cohorts.path_of("hipc"))
    drawn = cells.sample(len(patients), random_state=0).sort_values("sample", kind="stable")
    return drawn[markers].assign(patient=np.sort(patients))


def small_samples(data):
    table = data()
    samples = [rows.drop(columns="patient").to_numpy() for _, rows in table.groupby("patient")]
    ours = warm_seconds(lambda: kwnb.Atlas(scale="standard").fit(samples).transform(samples))
    case = "an atlas of 634 samples of 2 to 415 rows, fitted and transformed"
    yield relative(case, ours, "matrix product", product_seconds())

    def all_pairs():
        return kwnb.Cohort(table, sample="patient", scale="standard").pairwise()

    with warnings.catch_warnings(action="ignore", category=kwnb.AccuracyWarning):  # of the unequal sizes
        yield from long_job("all 200,661 pairs of 634 small samples", all_pairs)


CASES = [
    (exact_pairs, hipc_cells, bcrxl_cells),
    (debiased_pairs, bcrxl_cells, hipc_cells),
    (permutations, hipc_pair, bcrxl_pair),
    (group_test, bcrxl_cells, hipc_cells),
    (small_samples, kidney, hipc_as_patients),
]
