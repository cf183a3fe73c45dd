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

from . import cohorts, hipc
from .threads import long_job, scaling
from .timing import beside, faster, peak_megabytes, relative, seconds, shown, warm_seconds


def from_arrays(gamma, X, labels_x, Y, labels_y, **options):
    kernel = kwnb.RBF(gamma)
    a = kwnb.Mixture.from_samples(X, labels_x, kernel=kernel)
    return kwnb.transport(a, kwnb.Mixture.from_samples(Y, labels_y, kernel=kernel), **options)


def against_numpy(case, gamma, data):
    kernel, exact = rbf_by_product(gamma), []
    ours, theirs = beside(
        lambda: from_arrays(gamma, *data).distance, lambda: exact.append(mixture_squared(kernel, *data))
    )
    literal = seconds(lambda: mixture_squared(kernel, *data, pair=equation_13))
    note = f"d² off by {abs(from_arrays(gamma, *data).squared - exact[0]):.0e}; Eq. 13 takes {shown(literal)}"
    return faster(case, ours, "careful NumPy", theirs, note)


def moons(n):
    """Moons."""
    return moons_and_circles(n)


def skewed_clusters(n):
    """Skewed clusters."""
    rng = np.random.default_rng(0)
    a, b = rng.random((2, n)) < [[0.3], [0.6]]
    X, Y = rng.gamma(3, 0.15, (2, n, 2))
    return (
        X + np.outer(a, [1, 0.5]),
        a.astype(int),
        Y @ [[1, 0.3], [0, 1]] + np.outer(b, [-0.5, 1]),
        b.astype(int),
    )


def plane(data):
    yield against_numpy("2-D, 1,000 a side, γ = 1", 1, data(1000))
    yield against_numpy("2-D, 1,000 a side, γ = 10", 10, data(1000))


def larger_plane(data):
    yield against_numpy("2-D, 4,000 a side, γ = 10", 10, data(4000))


def hipc_pair(n=6000, second=9):
    """HIPC."""
    rng, path = np.random.default_rng(0), cohorts.path_of("hipc")
    return hipc.GAMMA, *hipc.draw(path, 0, n, rng), *hipc.draw(path, second, n, rng)


def bcrxl_pair(n=2500, second=1):
    """BCR-XL."""
    cells = cohorts.bcrxl(cohorts.path_of("bcrxl"))
    x, y = (cells[cells["file"] == k].sample(n, random_state=0) for k in (0, second))
    (X, a), (Y, b) = (
        (z.select_dtypes(float).to_numpy(), z["population"].cat.codes.to_numpy()) for z in (x, y)
    )
    return kwnb.RBF.from_data(X, Y).gamma, X, a, Y, b


def cytometry(data):
    gamma, *samples = data()
    yield against_numpy("two labelled samples of cells", gamma, samples)


def unlabelled(X, Y):
    return kwnb.RBF.from_data(X, Y).gamma, X, np.zeros(len(X), int), Y, np.zeros(len(Y), int)


def digit_halves():
    """Digits 0–4 and 5–9."""
    images, labels = load_digits(return_X_y=True)
    return unlabelled(images[labels < 5], images[labels >= 5])


def log_normal():
    """Equal log-normals."""
    rng = np.random.default_rng(0)
    return unlabelled(*np.exp(rng.normal(size=(2, 900, 12)) @ rng.normal(0, 0.1, (12, 64))))


def one_component(data):
    gamma, *samples = data()
    yield against_numpy("900 × 64 a side, one component", gamma, samples)


def round_gaussians(rng, size, dimension):
    """Round Gaussians."""
    return rng.normal(size=(size, dimension)), np.array([random_cov(rng, dimension) for _ in range(size)])


def long_gaussians(rng, size, dimension):
    """Long, overlapping Gaussians."""
    factors = (
        rng.normal(size=(size, dimension, dimension)) * np.geomspace(1, 0.01, dimension) / dimension**0.5
    )
    return rng.normal(0, 0.1, (size, dimension)), factors @ factors.swapaxes(1, 2) + 1e-4 * np.eye(dimension)


def against_pot(gaussians, size, dimension):
    rng = np.random.default_rng(0)
    means, covs = zip(*(gaussians(rng, size, dimension) for _ in "ab"))
    weights = rng.dirichlet([5] * size, 2)
    a, b = (kwnb.Mixture(w, map(kwnb.Gaussian, m, c)) for w, m, c in zip(weights, means, covs))
    ours, theirs = beside(lambda: kwnb.distance(a, b), lambda: gmm_ot_loss(*means, *covs, *weights))
    note = f"d² off by {abs(kwnb.distance(a, b) ** 2 - gmm_ot_loss(*means, *covs, *weights)):.0e}"
    return faster(f"input space, {size} components in {dimension}-D", ours, "POT", theirs, note)


def input_space(gaussians):
    yield against_pot(gaussians, 20, 50)
    yield against_pot(gaussians, 100, 2)


def numpy_fid(X, Y):
    A, B = np.cov(X.T, bias=True), np.cov(Y.T, bias=True)
    roots = np.sqrt(np.linalg.eigvals(A @ B).real.clip(0))
    return ((X.mean(axis=0) - Y.mean(axis=0)) ** 2).sum() + A.trace() + B.trace() - 2 * roots.sum()


def rectified():
    """Rectified features."""
    rng, axes = np.random.default_rng(0), np.arange(1, 2049)[:, None]
    return [
        np.maximum(rng.normal(size=(10_000, 2048)) @ (rng.normal(size=(2048, 2048)) / axes**power), 0)
        for power in (0.6, 0.7)
    ]


def falling_widths():
    """Equal normals."""
    return np.random.default_rng(0).normal(size=(2, 10_000, 2048)) * np.geomspace(1, 0.05, 2048) + 0.4


def many_features(data, case="`Linear()`, 10,000 × 2,048 a side"):
    (X, Y), found, expected = data(), [], []

    def from_features():
        found.append(kwnb.distance(*(kwnb.Gaussian.from_samples(Z, kernel=kwnb.Linear()) for Z in (X, Y))))

    ours, theirs = beside(from_features, lambda: expected.append(numpy_fid(X, Y)))
    note = f"d² off by {abs(found[0] ** 2 / expected[0] - 1):.0e} of itself"
    yield faster(case, ours, "NumPy's FID", theirs, note)
    yield scaling(case, from_features)


def rotated(widths):
    rng = np.random.default_rng(0)
    return rng.normal(size=(2, 10_000, 2048)) * widths @ np.linalg.qr(rng.normal(size=(2048, 2048)))[0]


def geometric_spectrum():
    """Geometric spectrum."""
    return rotated(np.geomspace(1, 0.01, 2048))


def power_law():
    """Power law."""
    return rotated(np.arange(1, 2049) ** -0.75)


def correlated_features(data):
    yield from many_features(data, "the same, ill-conditioned")


def million(data):
    tenth, whole = data(100_000), data(1_000_000)
    tenth_time = warm_seconds(lambda: from_arrays(10, *tenth))
    note = f"{peak_megabytes(lambda: from_arrays(10, *whole)):.0f} MB above the data"
    ours = yield from long_job("2-D, 1,000,000 a side, γ = 10", lambda: from_arrays(10, *whole), note)
    yield relative("the same", ours, "100,000 a side", tenth_time)


FIRST_CALL = """
import time, numpy as np
X, Y = np.random.default_rng(0).normal(size=(2, 1000, {}))
start = time.perf_counter()
import kwnb
kernel = kwnb.RBF.from_data(X, Y)
kwnb.distance(*(kwnb.Mixture.from_samples(Z, Z[:, 0] > 0, kernel=kernel) for Z in (X, Y)))
print(time.perf_counter() - start)
"""


def two_features():
    """2-D."""
    return FIRST_CALL.format(2)


def fifty_features():
    """50-D."""
    return FIRST_CALL.format(50)


def first_call(code):
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
        cold, warm = (
            float(subprocess.check_output([sys.executable, "-c", code()], env=environment)) for _ in "ab"
        )
    yield relative("first call, with imports and compilation", cold, "once compiled", warm)


CASES = [
    (plane, moons, skewed_clusters),
    (larger_plane, moons, skewed_clusters),
    (cytometry, hipc_pair, bcrxl_pair),
    (one_component, digit_halves, log_normal),
    (input_space, round_gaussians, long_gaussians),
    (many_features, rectified, falling_widths),
    (correlated_features, geometric_spectrum, power_law),
    (million, moons, skewed_clusters),
    (first_call, two_features, fifty_features),
]
