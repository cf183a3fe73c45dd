"""Benchmarks of the distance itself."""

import os
import subprocess
import sys
import tempfile

import numpy as np
from oracles import equation_13, mixture_squared, moons_and_circles, random_cov, rbf_by_product
from ot.gmm import gmm_ot_loss
from sklearn.datasets import load_digits

import kwnb

from . import hipc
from .timing import (
    at_most,
    beside,
    faster,
    peak_megabytes,
    product_seconds,
    seconds,
    shown,
    warm_seconds,
)


def from_arrays(gamma, X, labels_x, Y, labels_y, **options):
    kernel = kwnb.RBF(gamma)
    a = kwnb.Mixture.from_samples(X, labels_x, kernel=kernel)
    return kwnb.transport(a, kwnb.Mixture.from_samples(Y, labels_y, kernel=kernel), **options)


def against_numpy(case, gamma, data, target):
    kernel, exact = rbf_by_product(gamma), []
    ours, theirs = beside(
        lambda: from_arrays(gamma, *data).distance, lambda: exact.append(mixture_squared(kernel, *data))
    )
    note = f"d² off by {abs(from_arrays(gamma, *data).squared - exact[0]):.0e}"
    note += f"; Eq. 13 takes {shown(seconds(lambda: mixture_squared(kernel, *data, pair=equation_13)))}"
    faster(case, ours, "careful NumPy", theirs, target, note)


def plane(path):
    against_numpy("2-D, 1,000 a side, γ = 1", 1, moons_and_circles(1000), 40)
    against_numpy("2-D, 1,000 a side, γ = 10", 10, moons_and_circles(1000), 8)


def larger_plane(path):
    against_numpy("2-D, 4,000 a side, γ = 10", 10, moons_and_circles(4000), 250)


def hipc_samples(path):
    rng = np.random.default_rng(0)
    return (*hipc.draw(path, 0, 6000, rng), *hipc.draw(path, 9, 6000, rng))


def hipc_pair(path):
    if path:
        against_numpy("HIPC samples 0 and 9, 6,000 cells each", hipc.GAMMA, hipc_samples(path), 30)


def digit_halves():
    """γ, and both samples with their labels."""
    images, labels = load_digits(return_X_y=True)
    X, Y = images[labels < 5], images[labels >= 5]
    return kwnb.RBF.from_data(X, Y).gamma, X, np.zeros(len(X), int), Y, np.zeros(len(Y), int)


def digits(path):
    gamma, *data = digit_halves()
    against_numpy("digits 0–4 against 5–9, one component", gamma, data, 2.5)


def against_pot(size, dimension, target):
    rng = np.random.default_rng(0)
    means, weights = rng.normal(size=(2, size, dimension)), rng.dirichlet(np.full(size, 5), 2)
    covs = np.array([[random_cov(rng, dimension) for _ in range(size)] for _ in "ab"])
    a, b = (kwnb.Mixture(w, map(kwnb.Gaussian, m, c)) for w, m, c in zip(weights, means, covs))
    ours, theirs = beside(lambda: kwnb.distance(a, b), lambda: gmm_ot_loss(*means, *covs, *weights))
    note = f"d² off by {abs(kwnb.distance(a, b) ** 2 - gmm_ot_loss(*means, *covs, *weights)):.0e}"
    faster(f"input space, {size} components in {dimension}-D", ours, "POT", theirs, target, note)


def input_space(path):
    against_pot(20, 50, 60)
    against_pot(100, 2, 8)


def numpy_fid(X, Y):
    A, B = np.cov(X.T, bias=True), np.cov(Y.T, bias=True)
    roots = np.sqrt(np.linalg.eigvals(A @ B).real.clip(0))
    return ((X.mean(axis=0) - Y.mean(axis=0)) ** 2).sum() + A.trace() + B.trace() - 2 * roots.sum()


def many_features(path):
    """Rectified features with a spectrum that falls as a power, like a network's last layer."""
    rng, axes = np.random.default_rng(0), np.arange(1, 2049)[:, None]
    X, Y = (
        np.maximum(rng.normal(size=(10_000, 2048)) @ (rng.normal(size=(2048, 2048)) / axes**power), 0)
        for power in (0.6, 0.7)
    )
    found, expected = [], []

    def from_features():
        found.append(kwnb.distance(*(kwnb.Gaussian.from_samples(Z, kernel=kwnb.Linear()) for Z in (X, Y))))

    ours, theirs = beside(from_features, lambda: expected.append(numpy_fid(X, Y)))
    note = f"d² off by {abs(found[0] ** 2 / expected[0] - 1):.0e} of itself"
    faster("`Linear()`, 10,000 × 2,048 a side", ours, "NumPy's FID", theirs, 1.5, note)


def million(path):
    tenth, data = moons_and_circles(100_000), moons_and_circles(1_000_000)
    ours = warm_seconds(lambda: from_arrays(10, *data), budget=3)
    note = f"{peak_megabytes(lambda: from_arrays(10, *data)):.0f} MB above the data"
    at_most("2-D, 1,000,000 a side, γ = 10", ours, "matrix product", product_seconds(), 0.6, note)
    at_most("the same", ours, "100,000 a side", warm_seconds(lambda: from_arrays(10, *tenth)), 10)


FIRST_CALL = """
import time, numpy as np
X, Y = np.random.default_rng(0).normal(size=(2, 1000, 2))
start = time.perf_counter()
import kwnb
kernel = kwnb.RBF.from_data(X, Y)
kwnb.distance(*(kwnb.Mixture.from_samples(Z, Z[:, 0] > 0, kernel=kernel) for Z in (X, Y)))
print(time.perf_counter() - start)
"""


def first_call(path):
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
        cold, warm = (
            float(subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment)) for _ in "ab"
        )
    at_most("first call, with imports and compilation", cold, "limit", 10, 1, f"{shown(warm)} once compiled")


CASES = [plane, larger_plane, hipc_pair, digits, input_space, many_features, million, first_call]
