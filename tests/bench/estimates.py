"""Benchmarks of the estimate, on float32 features such as an image model gives."""

import numpy as np
from oracles import rbf_by_product
from scipy.stats import sem

import kwnb

from .distances import numpy_fid
from .reference_figures import mmd_squared
from .threads import long_job
from .timing import baseline_seconds, peak_megabytes, product_seconds, relative, seconds, shown, warm_seconds


def kid(kernel, X, Y):
    """Unbiased MMD² on disjoint subsets of 1,000, and its standard error."""
    values = []
    for start in range(0, len(X), 1000):
        A, B = (Z[start : start + 1000].astype(float) for Z in (X, Y))
        within = (kernel(A, A).sum() + kernel(B, B).sum() - 2000) / (1000 * 999)
        values.append(within - 2 * kernel(A, B).mean())
    return np.mean(values), sem(values)


def normal(rng, n, dimension):
    """Normal features."""
    return rng.standard_normal((n, dimension), np.float32)


def classes(rng, n, dimension):
    """Ten classes."""
    widths = np.geomspace(1, 0.1, dimension, dtype=np.float32)
    centres = normal(np.random.default_rng(1), 10, dimension)
    return np.maximum(centres[rng.integers(10, size=n)] + 0.7 * normal(rng, n, dimension), 0) * widths


def small_estimate(features):
    rng = np.random.default_rng(0)
    X, Y = features(rng, 2000, 196), features(rng, 2000, 196) + 0.05
    note = f"NumPy's FID takes {shown(baseline_seconds(lambda: numpy_fid(X, Y)))}"
    ours = warm_seconds(lambda: kwnb.estimate(X, Y))
    yield relative("`estimate`, 2,000 × 196 a side", ours, "matrix product", product_seconds(), note)


def estimate(features):
    rng = np.random.default_rng(0)
    X, Y = features(rng, 100_000, 256), features(rng, 100_000, 256) + 0.05
    tenth, found = warm_seconds(lambda: kwnb.estimate(X[:10_000], Y[:10_000])), kwnb.estimate(X, Y)
    kernel = rbf_by_product(found.kernel.gamma)
    mmd, error = kid(kernel, X, Y)
    note = (
        f"{found.squared:.3g} ± {found.standard_error:.1g}; MMD² as KID takes it, in NumPy, {mmd:.3g} ± "
        f"{error:.1g} in {shown(seconds(lambda: kid(kernel, X, Y)))}; "
        f"{peak_megabytes(lambda: kwnb.estimate(X, Y)):.0f} MB above the data"
    )
    ours = yield from long_job("`estimate`, 100,000 × 256 a side", lambda: kwnb.estimate(X, Y), note)
    yield relative("the same", ours, "10,000 a side", tenth)


def reference(features):
    rng = np.random.default_rng(0)
    X, Y = features(rng, 50_000, 384), features(rng, 200, 384)
    made, judge = warm_seconds(lambda: kwnb.Reference(X)), kwnb.Reference(X)

    def window():
        return (found := judge.compare(Y)).estimate, found.pvalue

    kernel = rbf_by_product(judge.kernel.gamma)
    by_hand = baseline_seconds(lambda: mmd_squared(kernel, X[:4096], Y, rng, 999))
    note = (
        f"{peak_megabytes(window):.0f} MB; making the reference takes {shown(made)} and "
        f"{peak_megabytes(lambda: kwnb.Reference(X)):.0f} MB; an MMD test in NumPy, at one width and on "
        f"4,096 of its rows, takes {shown(by_hand)}"
    )
    case = "200 × 384 against a `Reference` of 50,000: estimate and 999 permutations"
    yield relative(case, warm_seconds(window), "matrix product", product_seconds(), note)


CASES = [(case, normal, classes) for case in (small_estimate, estimate, reference)]
