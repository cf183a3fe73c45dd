"""Benchmarks of entropic costs, reweighting, barycenters and fitting."""

from functools import partial

import numpy as np
from ot.gaussian import bures_wasserstein_barycenter
from sklearn.datasets import make_circles, make_moons

import kwnb

from .distances import from_arrays, long_gaussians, moons, round_gaussians, skewed_clusters
from .threads import long_job, scaling
from .timing import (
    beside,
    faster,
    interleaved_seconds,
    peak_megabytes,
    product_seconds,
    relative,
    warm_seconds,
)


def entropic_and_weights(samples):
    data, weights = samples(1000), [[w, 1 - w] for w in (0.1, 0.3, 0.5, 0.7, 0.9)]
    for gamma in (1, 10):
        plain, entropic, table = interleaved_seconds(
            lambda gamma=gamma: from_arrays(gamma, *data).distance,
            lambda gamma=gamma: from_arrays(gamma, *data, epsilon=0.1).distance,
            lambda gamma=gamma: from_arrays(gamma, *data).weight_table(weights, weights),
        )
        yield relative(
            f"entropic distance, 2-D, 1,000 a side, γ = {gamma}", entropic, "without entropy", plain
        )
        yield relative(f"5 × 5 table of weights, γ = {gamma}", table, "one distance", plain)


def barycenter(gaussians):
    means, covs = gaussians(np.random.default_rng(0), 20, 50)
    items = list(map(kwnb.Gaussian, means, covs))
    limit = bures_wasserstein_barycenter(means, covs, eps=1e-13)[1]
    errors = [
        abs(cov - limit).max()
        for cov in (kwnb.barycenter(items).cov, bures_wasserstein_barycenter(means, covs)[1])
    ]
    ours, theirs = beside(lambda: kwnb.barycenter(items), lambda: bures_wasserstein_barycenter(means, covs))
    note = "covariance off by {:.0e}, and POT's by {:.0e}".format(*errors)
    yield faster("barycenter of 20 Gaussians in 50-D", ours, "POT", theirs, note)


def normal(rng, size):
    """Normal samples."""
    return rng.normal(size=size)


def skewed(rng, size):
    """Skewed samples."""
    return rng.gamma(2, 0.5**0.5, size)


def feature_barycenters(draw):
    rng = np.random.default_rng(0)
    samples = draw(rng, (50, 500, 2)) * rng.uniform(0.8, 1.2, (50, 1, 2)) + rng.normal(0, 0.3, (50, 1, 2))
    many = [kwnb.Gaussian.from_samples(X, kernel=kwnb.RBF(0.5)) for X in samples]
    case, note = (
        "barycenter of 50 Gaussians of 500 points, 2-D",
        f"ranks sum to {sum(g.rank for g in many):,}",
    )
    yield from long_job(case, lambda: kwnb.barycenter(many), note)
    two = [kwnb.Gaussian.from_samples(draw(rng, (50, 2)) + [x, 0], kernel=kwnb.RBF(1)) for x in (0, 1)]
    debiased = partial(kwnb.barycenter, two, epsilon=1e-12, debiased=True)
    centre = debiased()
    excess = sum(kwnb.distance(centre, g) ** 2 for g in two) / 2 - kwnb.distance(*two) ** 2 / 4
    case, note = "debiased barycenter of two, 50 points, ε = 1e-12", f"objective off by {abs(excess):.0e}"
    yield relative(case, warm_seconds(debiased), "matrix product", product_seconds(), note)


def two_circles(n):
    """Circles."""
    return make_circles(n, noise=0.05, factor=0.3, random_state=0)[0]


def two_moons(n):
    """Moons."""
    return make_moons(n, noise=0.05, random_state=0)[0]


def fitting(points):
    X, case = points(100_000), "`KernelGaussianMixture`, 100,000 points"
    model = kwnb.KernelGaussianMixture(2, kernel=kwnb.RBF(5), random_state=0)
    tenth, whole = warm_seconds(lambda: model.fit(X[:10_000])), warm_seconds(lambda: model.fit(X))
    note = f"{peak_megabytes(lambda: model.fit(X)):.0f} MB above the data"
    yield relative(case, whole, "10,000 points", tenth, note)
    yield scaling(case, lambda: model.fit(X))


CASES = [
    (entropic_and_weights, moons, skewed_clusters),
    (barycenter, round_gaussians, long_gaussians),
    (feature_barycenters, normal, skewed),
    (fitting, two_circles, two_moons),
]
