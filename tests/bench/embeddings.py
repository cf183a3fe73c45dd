"""Benchmarks of conditional embeddings."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

import kwnb

from .timing import baseline_seconds, faster, peak_megabytes, relative, warm_seconds

QUERIES = np.linspace(-2.5, 2.5, 100)


def uniform(n):
    """Uniform x."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, n)
    return x, np.sin(x) + 0.3 * rng.normal(size=n)


def heavy_tailed(n):
    """Heavy-tailed x."""
    rng = np.random.default_rng(0)
    x = rng.standard_t(5, n)
    return x, np.tanh(2 * x) + (0.1 + 0.2 * abs(x)) * rng.normal(size=n)


def conditional_means(x, y, **options):
    return np.array([e.mean[0] for e in kwnb.ConditionalEmbedding(x, y, **options).given_each(QUERIES)])


def dense_means(x, y, gamma, regularization):
    G = np.subtract.outer(x, x)
    G *= G
    G *= -gamma
    np.exp(G, out=G)
    G[np.diag_indices_from(G)] += len(x) * regularization
    factor = cho_factor(G.T, overwrite_a=True, check_finite=False)
    weights = cho_solve(factor, np.exp(-gamma * np.subtract.outer(x, QUERIES) ** 2), check_finite=False)
    return y @ weights / weights.sum(axis=0)


def conditional(pairs):
    x, y = pairs(4000)
    model = kwnb.ConditionalEmbedding(x, y)
    chosen = {name: getattr(model, name) for name in ("kernel_x", "kernel_y", "regularization")}
    dense = (x, y, model.kernel_x.gamma, model.regularization)
    theirs = baseline_seconds(lambda: dense_means(*dense))
    for settings, options in (("kernels and λ given", chosen), ("choosing them too", {})):
        ours = warm_seconds(lambda options=options: conditional_means(x, y, **options))
        note = f"means off by {abs(conditional_means(x, y, **options) - dense_means(*dense)).max():.0e}"
        yield faster(
            f"conditional, 4,000 pairs, 100 queries, {settings}", ours, "dense Cholesky", theirs, note
        )


def large_conditional(pairs):
    tenth, data = pairs(20_000), pairs(200_000)
    ours = warm_seconds(lambda: conditional_means(*data), budget=3)
    theirs = warm_seconds(lambda: conditional_means(*tenth))
    note = f"{peak_megabytes(lambda: conditional_means(*data)):.0f} MB above the data"
    yield relative("conditional, 200,000 pairs, 100 queries", ours, "20,000 pairs", theirs, note)


CASES = [(case, uniform, heavy_tailed) for case in (conditional, large_conditional)]
