"""kwnb's times beside those of other tools. Run it on an idle machine.

Unset OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE first, since they can slow the baselines. "NumPy" makes the three
Gram matrices by matrix products, takes the singular values of each centred cross one, and calls `ot.emd2`.
"Eq. 13" is the paper's formula, with a matrix square root. Both are in `tests/oracles.py`.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial

import numpy as np
import pandas as pd
from ot.gaussian import bures_wasserstein_barycenter
from ot.gmm import gmm_ot_loss
from scipy.linalg import cho_factor, cho_solve

import kwnb
from tests.oracles import equation_13, gaussian_squared, mixture_squared, rbf_by_product

from . import workloads
from .common import size
from .references import mmd_squared
from .tables import by_classifier, by_column
from .timing import beside, seconds, shown
from .workloads import from_arrays, long_gaussians, round_gaussians

QUERIES = np.linspace(-2.5, 2.5, 100)
FIRST_CALL = """
import time, numpy as np
X, Y = np.random.default_rng(0).normal(size=(2, {}, 2))
start = time.perf_counter()
import kwnb
kernel = kwnb.RBF.from_data(X, Y)
kwnb.distance(*(kwnb.Mixture.from_samples(Z, Z[:, 0] > 0, kernel=kernel) for Z in (X, Y)))
print(time.perf_counter() - start)
"""


def yardstick():
    A = np.random.default_rng(0).normal(size=(n := size(4000, 40), n))
    print(f"one {n} × {n} matrix product | {shown(seconds(lambda: A @ A, budget=2.5))}")


def first_call():
    """A new program, with an empty cache of compiled code and then with a full one."""
    command = [sys.executable, "-c", FIRST_CALL.format(size(1000, 20))]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache, "NUMBA_DISABLE_JIT": size("0", "1")}
        for state in ("with compilation", "once compiled"):
            print(f"{state} | {shown(float(subprocess.check_output(command, env=environment)))}")


def beside_numpy(job, gamma, *samples):
    ours, by_numpy = (
        partial(from_arrays, gamma, *samples),
        partial(mixture_squared, rbf_by_product(gamma), *samples),
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*(singular|ill-conditioned).*")  # of the square root
        literal = seconds(partial(by_numpy, pair=equation_13))
    note = f"Eq. 13 {shown(literal)} | d² off by {abs(ours() - by_numpy()):.0e}"
    beside(job, ours, {"NumPy": by_numpy}, note)


def plane():
    for n, gamma in size([(1000, 1), (1000, 10), (4000, 10)], [(40, 1)]):
        for name, samples in workloads.planes(n):
            beside_numpy(f"{name}, {n:,} a side, γ = {gamma}", gamma, *samples)


def cells():
    for name, pair in workloads.cell_pairs(size(6000, 40), size(2500, 40), hipc_sample=9):
        beside_numpy(name, *pair)


def wide():
    for name, (X, Y) in workloads.wide_pairs(size(900, 40)):
        beside_numpy(name, kwnb.RBF.from_data(X, Y).gamma, X, np.zeros(len(X), int), Y, np.zeros(len(Y), int))


def permutations():
    """NumPy is timed on one distance, and would need 1,000 of them."""
    for name, (gamma, X, _, Y, _) in workloads.cell_pairs(n := size(1000, 20), n, hipc_sample=1):
        test = partial(kwnb.two_sample_test, X, Y, kernel=kwnb.RBF(gamma), statistic="gaussian")
        baselines = {"one distance in NumPy": partial(gaussian_squared, rbf_by_product(gamma), X, Y)}
        beside(name, lambda test=test: test().pvalue, baselines)


def input_space():
    """This starts from mixtures that are already built."""
    for n, d in size([(20, 50), (100, 2)], [(3, 2)]):
        for draw in (round_gaussians, long_gaussians):
            rng = np.random.default_rng(0)
            means, covs = zip(draw(rng, n, d), draw(rng, n, d))
            weights = rng.dirichlet([5] * n, 2)
            a, b = (kwnb.Mixture(w, map(kwnb.Gaussian, m, c)) for w, m, c in zip(weights, means, covs))
            ours, by_pot = partial(kwnb.distance, a, b), partial(gmm_ot_loss, *means, *covs, *weights)
            note = f"d² off by {abs(ours() ** 2 - by_pot()):.0e}"
            beside(f"{n} {draw.__name__} in {d} dimensions", ours, {"POT": by_pot}, note)


def barycenter():
    for draw in (round_gaussians, long_gaussians):
        means, covs = draw(np.random.default_rng(0), *size((20, 50), (3, 2)))
        ours = partial(kwnb.barycenter, list(map(kwnb.Gaussian, means, covs)))
        by_pot = partial(bures_wasserstein_barycenter, means, covs)
        note = f"covariance off by {abs(ours().cov - by_pot(eps=1e-13)[1]).max():.0e}"
        beside(draw.__name__, ours, {"POT": by_pot}, note)


def fid(X, Y):
    """As it is usually computed, from the eigenvalues of the covariances' product."""
    A, B = np.cov(X.T, bias=True), np.cov(Y.T, bias=True)
    roots = np.sqrt(np.linalg.eigvals(A @ B).real.clip(0))
    return ((X.mean(axis=0) - Y.mean(axis=0)) ** 2).sum() + A.trace() + B.trace() - 2 * roots.sum()


def many_features():
    def squared(X, Y):
        return kwnb.distance(*(kwnb.Gaussian.from_samples(Z, kernel=kwnb.Linear()) for Z in (X, Y))) ** 2

    for name, pair in workloads.feature_pairs(*size((10_000, 2048), (40, 8))):
        note = f"d² off by {abs(squared(*pair) / fid(*pair) - 1):.0e} of itself"
        beside(name, partial(squared, *pair), {"FID": partial(fid, *pair)}, note)


def small_estimate():
    for name, pair in workloads.embedding_pairs(n := size(2000, 130), n, size(196, 8), shift=0.05):
        beside(name, partial(kwnb.estimate, *pair), {"FID": partial(fid, *pair)})


def mmd_on_subsets(kernel, X, Y):
    """Unbiased MMD² on disjoint subsets, as KID takes it, and its standard error."""
    m, values = size(1000, 65), []
    for start in range(0, len(X), m):
        A, B = (Z[start : start + m].astype(float) for Z in (X, Y))
        within = (kernel(A, A).sum() + kernel(B, B).sum() - 2 * m) / (m * (m - 1))
        values.append(within - 2 * kernel(A, B).mean())
    return pd.Series(values).agg(["mean", "sem"])


def large_estimate():
    for name, pair in workloads.embedding_pairs(n := size(100_000, 130), n, size(256, 8), shift=0.05):
        found = kwnb.estimate(*pair)
        mmd = partial(mmd_on_subsets, rbf_by_product(found.kernel.gamma), *pair)
        note = "{:.3g} ± {:.1g}, and MMD² {:.3g} ± {:.1g}".format(found.squared, found.standard_error, *mmd())
        beside(name, partial(kwnb.estimate, *pair), {"MMD": mmd}, note)


def reference():
    """Both tests have 999 permutations. The baseline has one kernel width, and sees 4,096 of the rows."""

    def judge(reference, Y):
        found = reference.compare(Y)
        return found.estimate, found.pvalue

    for name, (X, Y) in workloads.embedding_pairs(*size((50_000, 200, 384), (130, 64, 8)), shift=0):
        kept, rng = kwnb.Reference(X), np.random.default_rng(0)
        mmd_test = partial(mmd_squared, rbf_by_product(kept.kernel.gamma), X[:4096], Y, rng, 999)
        beside(name, partial(judge, kept, Y), {"MMD test": mmd_test})


def table_test():
    X, Y = map(workloads.mixed_table, size([200_000, 40_000], [200, 40]))
    baselines = {
        "by column": partial(by_column, X, Y),
        "classifier": partial(by_classifier, X, Y, np.random.default_rng(0)),
    }
    beside("mixed columns", lambda: kwnb.two_sample_test(X, Y).summary(), baselines)


def conditional_means(x, y):
    return np.array([embedding.mean[0] for embedding in kwnb.ConditionalEmbedding(x, y).given_each(QUERIES)])


def dense_means(x, y, gamma, regularization):
    G = np.subtract.outer(x, x)
    G *= G
    G *= -gamma
    np.exp(G, out=G)
    G[np.diag_indices_from(G)] += len(x) * regularization
    factor = cho_factor(G.T, overwrite_a=True, check_finite=False)
    weights = cho_solve(factor, np.exp(-gamma * np.subtract.outer(x, QUERIES) ** 2), check_finite=False)
    return y @ weights / weights.sum(axis=0)


def conditional():
    """kwnb's time includes choosing the kernels and the regularisation, which the baseline is given."""
    for name, pairs in workloads.regressions(size(4000, 200)):
        model, ours = kwnb.ConditionalEmbedding(*pairs), partial(conditional_means, *pairs)
        dense = partial(dense_means, *pairs, model.kernel_x.gamma, model.regularization)
        beside(name, ours, {"dense Cholesky": dense}, f"means off by {abs(ours() - dense()).max():.0e}")


PARTS = [
    yardstick,
    first_call,
    plane,
    cells,
    wide,
    permutations,
    input_space,
    barycenter,
    many_features,
    small_estimate,
    large_estimate,
    reference,
    table_test,
    conditional,
]
