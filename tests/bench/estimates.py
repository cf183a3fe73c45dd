"""Benchmarks of the estimate, on float32 features such as an image model gives."""

import numpy as np
from oracles import rbf_by_product
from scipy.stats import sem

import kwnb

from .timing import at_most, peak_megabytes, product_seconds, seconds, shown, warm_seconds


def kid(kernel, X, Y):
    """Unbiased MMD² on disjoint subsets of 1,000, and its standard error."""
    values = []
    for start in range(0, len(X), 1000):
        A, B = (Z[start : start + 1000].astype(float) for Z in (X, Y))
        within = (kernel(A, A).sum() + kernel(B, B).sum() - 2000) / (1000 * 999)
        values.append(within - 2 * kernel(A, B).mean())
    return np.mean(values), sem(values)


def estimate(_):
    X, Y = np.random.default_rng(0).standard_normal((2, 100_000, 256), np.float32)
    Y += 0.05
    tenth, ours = (
        warm_seconds(lambda: kwnb.estimate(X[:10_000], Y[:10_000])),
        seconds(lambda: kwnb.estimate(X, Y), 4),
    )
    found = kwnb.estimate(X, Y)
    kernel = rbf_by_product(found.kernel.gamma)
    note = "{:.3g} ± {:.1g}; MMD² as KID takes it, in NumPy, {:.3g} ± {:.1g} in {}".format(
        found.squared, found.standard_error, *kid(kernel, X, Y), shown(seconds(lambda: kid(kernel, X, Y)))
    )
    at_most("`estimate`, 100,000 × 256 a side", ours, "matrix product", product_seconds(), 2, note)
    note = f"{peak_megabytes(lambda: kwnb.estimate(X, Y)):.0f} MB above the data (limit 300)"
    at_most("the same", ours, "10,000 a side", tenth, 12, note)


CASES = [estimate]
