import dataclasses
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from oracles import mixture_squared
from scipy.spatial.distance import cdist, pdist
from sklearn.gaussian_process import kernels as sklearn_kernels
from sklearn.metrics.pairwise import polynomial_kernel

from kwnb import (
    RBF,
    Gaussian,
    Kernel,
    Laplace,
    Linear,
    Matern,
    Mixture,
    Polynomial,
    distance,
    transport,
    two_sample_test,
)
from kwnb.kernels import _gram

DIRECT = {
    RBF(0.02): lambda X, Y: np.exp(-0.02 * cdist(X, Y, "sqeuclidean")),
    Laplace(0.3): lambda X, Y: np.exp(-0.3 * cdist(X, Y)),
    **{Matern(nu, 4): sklearn_kernels.Matern(4, nu=nu) for nu in (0.5, 1.5, 2.5)},
    Polynomial(3, 0.05, 2): lambda X, Y: polynomial_kernel(X, Y, 3, 0.05, 2),
    Linear(): lambda X, Y: X @ Y.T,
}


@pytest.mark.parametrize("dimension", [1, 2, 7, 64])
@pytest.mark.parametrize("kernel", DIRECT, ids=repr)
def test_gram_matrices_match_direct_formulas(kernel, dimension):
    X, Y = np.split(np.random.default_rng(0).normal(size=(1100, dimension)), [530])
    np.testing.assert_allclose(kernel(X, Y), DIRECT[kernel](X, Y), rtol=1e-13, atol=1e-13)
    np.testing.assert_allclose(kernel(X), DIRECT[kernel](X, X), rtol=1e-13, atol=1e-13)
    np.testing.assert_allclose(kernel.diag(X), kernel(X).diagonal(), rtol=1e-13)


def test_kernels_are_frozen_values():
    assert RBF(1) == RBF(np.float32(1)) == pickle.loads(pickle.dumps(RBF(1.0))) != Laplace(1)
    assert len({RBF(1), RBF(1.0), RBF(2), Linear(), Linear()}) == 3
    with pytest.raises(dataclasses.FrozenInstanceError):
        RBF(1).gamma = 2


@pytest.mark.parametrize(
    "make, name",
    [
        (lambda: RBF(0), "gamma"),
        (lambda: RBF(np.nan), "gamma"),
        (lambda: Laplace("1"), "gamma"),
        (lambda: Matern(1, 1), "nu"),
        (lambda: Matern(0.5, -1), "length_scale"),
        (lambda: Polynomial(1.5, 1, 1), "degree"),
        (lambda: Polynomial(2, 1, -1), "coef0"),
        (lambda: Polynomial(60, 1, 1)([1e6]), "overflows"),
        (lambda: Gaussian.from_samples([1, 2], kernel="rbf"), "kernel must be a Kernel"),
    ],
)
def test_bad_settings_are_named(make, name):
    with pytest.raises((ValueError, TypeError), match=name):
        make()


def test_median_heuristic():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(300, 3)), rng.normal(2, size=(5000, 3))
    assert RBF.from_data(X).gamma == pytest.approx(1 / np.median(pdist(X, "sqeuclidean")))
    assert RBF.from_data(X, Y) == RBF.from_data(rng.permutation(Y), X)
    assert RBF.from_data(Y).gamma == pytest.approx(1 / np.median(pdist(Y, "sqeuclidean")), rel=0.05)


@pytest.mark.parametrize("shape", [(2, 1), (3, 2), (4, 2), (500, 3), (998, 40), (1000, 200)])
def test_the_median_is_exact_so_that_saved_kernels_stay_equal(shape):
    X = np.random.default_rng(0).normal(size=shape)
    assert RBF.from_data(X).gamma == 1 / np.median(pdist(X, "sqeuclidean"))


@pytest.mark.parametrize("copies", [60, 100_000])
def test_median_heuristic_with_mostly_equal_rows(copies):
    X = np.vstack([np.zeros((copies, 2)), np.random.default_rng(0).normal(size=(5, 2))])
    assert 0.01 < RBF.from_data(X).gamma < 100
    with pytest.raises(ValueError, match="All rows are equal"):
        RBF.from_data(X[:copies])


class Spectrum(Kernel):
    """Counts the substrings of one length that two strings share."""

    def __init__(self, length):
        self.length = length

    def __call__(self, X, Y=None):
        left, right = ([self.counts(s) for s in Z] for Z in (X, X if Y is None else Y))
        return [[sum(n * b[piece] for piece, n in a.items()) for b in right] for a in left]

    def diag(self, X):
        return [sum(n * n for n in self.counts(s).values()) for s in X]

    def counts(self, s):
        return Counter(s[i : i + self.length] for i in range(len(s) - self.length + 1))


def test_a_kernel_on_strings_agrees_with_explicit_features():
    rng = np.random.default_rng(0)
    X, Y = (
        ["".join(rng.choice(list("ACGT"), rng.integers(8, 20), p=p)) for _ in range(140)]
        for p in rng.dirichlet([3] * 4, 2)
    )
    labels, pairs = np.arange(140) % 2, [p + q for p in "ACGT" for q in "ACGT"]
    FX, FY = (
        np.array([[sum(s.startswith(p, i) for i in range(len(s))) for p in pairs] for s in Z]) for Z in (X, Y)
    )
    a, b = (Mixture.from_samples(Z, labels, kernel=Spectrum(2)) for Z in (X, Y))
    assert a.components[0].rank <= 16
    assert transport(a, b).squared == pytest.approx(
        mixture_squared(lambda A, B: A @ B.T, FX, labels, FY, labels), abs=1e-7
    )
    assert distance(a, Mixture.from_samples(X[::-1], labels[::-1], kernel=Spectrum(2))) < 1e-5
    with pytest.raises(ValueError, match=r"Spectrum\(length=2\) and Spectrum\(length=3\)"):
        distance(a, Gaussian.from_samples(Y, kernel=Spectrum(3)))


@pytest.mark.parametrize(
    "gram, diag, cause",
    [
        (lambda X, Y: np.ones(len(X)), lambda X: np.ones(len(X)), "must return shape"),
        (lambda X, Y: np.full((len(X), len(Y)), np.nan), lambda X: np.ones(len(X)), "NaN"),
        (lambda X, Y: X @ Y.T, lambda X: np.ones(len(X)), "must equal the diagonal"),
        (lambda X, Y: cdist(X, Y), lambda X: np.zeros(len(X)), "not positive semi-definite"),
    ],
)
def test_a_faulty_kernel_is_an_error(gram, diag, cause):
    kernel = type(
        "Faulty", (Kernel,), {"__call__": lambda _, X, Y: gram(X, Y), "diag": lambda _, X: diag(X)}
    )()
    with pytest.raises(ValueError, match=cause):
        distance(
            *(
                Gaussian.from_samples(X, kernel=kernel)
                for X in np.random.default_rng(0).normal(size=(2, 9, 2))
            )
        )


class Weighted(Kernel):
    __slots__ = ("setting",)

    def __init__(self, setting):
        self.setting = setting

    def __call__(self, X, Y=None):
        return X @ (X if Y is None else Y).T

    def diag(self, X):
        return (X**2).sum(axis=1)


@dataclasses.dataclass
class WeightedRecord(Weighted):
    setting: object


@pytest.mark.parametrize("kind", [Weighted, WeightedRecord])
@pytest.mark.parametrize(
    "wrap",
    [
        float,
        lambda x: np.array([x, np.nan]),
        lambda x: {"a": [np.ones(2), np.full(3, x)]},
        lambda x: pd.DataFrame([[x, np.nan]]),
    ],
)
def test_own_kernels_are_compared_by_what_they_hold(kind, wrap):
    one, same, other = (Gaussian.from_samples([1, 2, 4], kernel=kind(wrap(x))) for x in (1, 1, 2))
    assert distance(one, pickle.loads(pickle.dumps(same))) < 1e-6
    with pytest.raises(ValueError, match="different kernels"):
        distance(one, other)


@pytest.mark.parametrize("x", [0.0, 0.3, 17.0, 149.0, 1e14, np.inf])
def test_the_exponential_also_runs_as_plain_python(x):
    """As it does under NUMBA_DISABLE_JIT=1."""
    assert _gram._exp_minus.py_func(x) == pytest.approx(np.exp(-x), rel=1e-15, abs=0)


class Exceedances(Kernel):
    """The inner product of the amounts by which coordinates exceed 4."""

    def __call__(self, X, Y=None):
        return (X - 4).clip(0) @ ((X if Y is None else Y) - 4).clip(0).T

    def diag(self, X):
        return ((X - 4).clip(0) ** 2).sum(axis=1)


@pytest.mark.parametrize("n_exceeding", [0, 1])
@pytest.mark.parametrize("n", [100, 20_000, 140_000])  # one size for each way of choosing landmarks
def test_a_kernel_may_vanish_on_all_or_nearly_all_of_a_sample(n, n_exceeding):
    rng, kernel = np.random.default_rng(0), Exceedances()
    X, Y = rng.uniform(size=(n, 1)), rng.normal(4, size=(50, 1))
    X[:n_exceeding] = 9
    x, y = (X - 4).clip(0), (Y - 4).clip(0)
    found = distance(*(Gaussian.from_samples(Z, kernel=kernel) for Z in (X, Y)))
    assert found == pytest.approx(np.hypot(x.mean() - y.mean(), x.std() - y.std()), rel=1e-9)


def test_a_population_may_be_at_the_origin_of_a_homogeneous_kernel():
    X, Y = np.random.default_rng(0).normal(size=(2, 80, 2))
    X[:40] = Y[:40] = 0
    labels = np.repeat(["empty", "full"], 40)
    found = two_sample_test(X, Y, labels, labels, kernel=Polynomial(2, 1, 0), random_state=0)
    assert found.by_component.loc["empty", ["location", "shape", "pvalue"]].tolist() == [0, 0, 1]
