"""Input space takes short cuts where there are many features. They must not cost digits."""

import numpy as np
import pytest
from scipy.linalg import svdvals

from kwnb import Gaussian, Linear, transport
from kwnb.gaussians import _bures, _coordinates


def by_rotation(X, Y):
    """W₂² as the least ‖A − BR‖² over rotations R of the centred points, which forms no covariance."""
    A, B = ((Z - Z.mean(axis=0)) / np.sqrt(len(Z)) for Z in (X, Y))
    U, _, Vt = np.linalg.svd(B @ A.T)
    return ((X.mean(axis=0) - Y.mean(axis=0)) ** 2).sum() + ((A - Vt.T @ U.T @ B) ** 2).sum()


def spoiled(X, column):
    return np.column_stack([X[:, 1:], column])


CASES = {  # each with whether Cholesky may serve
    "plain": (lambda X: X, True),
    "far from the origin": (lambda X: X + 1e6, True),
    "a constant column": (lambda X: spoiled(X, np.full(len(X), 0.1)), True),
    "columns of many widths": (lambda X: X * np.logspace(0, -5, X.shape[1]), True),
    "a column 1e9 times narrower": (lambda X: spoiled(X, 1e-9 * X[:, 0]), False),
    "a repeated column": (lambda X: spoiled(X, X[:, 1]), False),
    "a nearly repeated column": (lambda X: spoiled(X, X[:, 1] + 1e-5 * X[:, 0]), False),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("noise", [1, 1e-4])
def test_the_distance_and_the_spectrum_keep_their_digits(name, noise):
    (change, by_cholesky), rng = CASES[name], np.random.default_rng(0)
    X = rng.normal(size=(300, 140))
    X, Y = change(X), change(X + noise * rng.normal(size=X.shape))
    a, b = (Gaussian.from_samples(Z, kernel=Linear()) for Z in (X, Y))
    assert (_coordinates._by_cholesky(X, np.full(300, 1 / 300), X[0]) is not None) == by_cholesky
    assert transport(a, b).squared == pytest.approx(
        by_rotation(X - X[0], Y - X[0]), rel=1e-6 if noise < 1 else 1e-10
    )
    singular_values = svdvals(X - X[0] - (X - X[0]).mean(axis=0)) / np.sqrt(300)
    np.testing.assert_allclose(
        a._summary.singular_values, singular_values[singular_values > 1e-13], rtol=1e-6
    )


def test_weights_count_as_repeats():
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(4000, 70)), rng.integers(0, 4, 4000)
    found = Gaussian.from_samples(X, kernel=Linear(), sample_weight=counts)
    np.testing.assert_allclose(found.cov, np.cov(X.T, fweights=counts, bias=True), rtol=0, atol=1e-13)
    np.testing.assert_allclose(found.mean, np.average(X, 0, counts), rtol=0, atol=1e-13)


def test_two_samples_of_one_distribution_need_no_svd(monkeypatch):
    X, Y = np.random.default_rng(0).normal(size=(2, 3000, 200)) * np.geomspace(1, 0.05, 200) + 0.4
    for module, name in ((_bures, "exact_cross_term"), (_coordinates, "_stable_bures")):
        monkeypatch.delattr(module, name)
    found = transport(*(Gaussian.from_samples(Z, kernel=Linear()) for Z in (X, Y))).squared
    A, B = (np.linalg.cholesky(np.cov(Z.T, bias=True)) for Z in (X, Y))
    bures = (A**2).sum() + (B**2).sum() - 2 * svdvals(A.T @ B).sum()
    assert found == pytest.approx(((X.mean(axis=0) - Y.mean(axis=0)) ** 2).sum() + bures, rel=1e-10)
