"""`bounds` holds beside tiny weights, under kernels of low precision, and at the ends of the floats."""

import math
from fractions import Fraction

import numpy as np
import pytest
from oracles import gaussian_squared, rbf
from scipy.spatial.distance import cdist

from kwnb import RBF, Embedding, Gaussian, Kernel, Linear, Mixture, barycenter, distance, transport
from kwnb.landmarks import _nystrom


def on_the_line(x, p, y, q):
    """W₂² between weighted points in rational arithmetic: the best plan keeps their order."""
    left, right = (
        sorted([Fraction(z), Fraction(w) / sum(map(Fraction, weights))] for z, w in zip(points, weights))
        for points, weights in ((x, p), (y, q))
    )
    total = Fraction(0)
    while left and right:
        mass = min(left[-1][1], right[-1][1])
        total += mass * (left[-1][0] - right[-1][0]) ** 2
        for side in (left, right):
            side[-1][1] -= mass
            if not side[-1][1]:
                side.pop()
    return total


def points(x, weights, dimension=1):
    return Mixture(weights, [Gaussian(z * np.eye(dimension)[0], np.zeros((dimension,) * 2)) for z in x])


def test_two_remote_points_of_tiny_weight():
    x, p, y, q = [0, 1, 2, 6e6], [0.5, 1, 1, 1e-13], [-1e7, 0, 2], [1e-13, 0.5, 0.5]
    exact, result = math.sqrt(on_the_line(x, p, y, q)), transport(points(x, p), points(y, q))
    assert exact == pytest.approx(3.440930, abs=1e-6) and result.distance == pytest.approx(exact, rel=1e-10)
    assert result.bounds[0] <= exact <= result.bounds[1] < result.bounds[0] + 1e-9


def remote_points(rng):
    """A few points near the origin and a few up to 1e7 away, which weigh down to 1e-15."""
    near, far = rng.integers(1, 9), rng.integers(4)
    x = np.append(rng.normal(size=near), rng.choice([-1, 1], far) * 10 ** rng.uniform(3, 7, far))
    heavy = rng.integers(1, 4, near) if rng.integers(2) else rng.uniform(size=near)
    return x.tolist(), np.append(heavy, 10 ** rng.uniform(-15, -11 if rng.integers(4) else 0, far)).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("dimension, plan_epsilon", [(1, 0), (3, 0), (1, 1e-30)])
def test_bounds_hold_against_rational_arithmetic(dimension, plan_epsilon):
    rng, widths = np.random.default_rng(dimension), []
    for trial in range(100 if plan_epsilon else 400):
        (x, p), (y, q) = remote_points(rng), remote_points(rng)
        if trial % 4 == 0:  # the same remote points on both sides, so that nearly all of the cost cancels
            y, q = [z + rng.normal() for z in x], [w / 3 for w in p]
        a, b = points(x, p, dimension), points(y, q, dimension)
        low, high = transport(a, b, plan_epsilon=plan_epsilon).bounds
        assert Fraction(low) ** 2 <= on_the_line(x, p, y, q) <= Fraction(high) ** 2
        widths.append(1 - low / high)
    assert np.median(widths) < 1e-9  # they do not hold just by being wide


def single(X, Y):
    return np.exp(-cdist(X, Y, "sqeuclidean").astype(np.float32))


def by_product(X, Y):
    X, Y = X.astype(np.float32), Y.astype(np.float32)
    return np.exp(2 * X @ Y.T - (X**2).sum(axis=1)[:, None] - (Y**2).sum(axis=1))


LOW_PRECISION = {
    "float32": single,
    "returned as float64": lambda X, Y: single(X, Y).astype(float),
    "finished in float64": lambda X, Y: np.exp(-cdist(X, Y, "sqeuclidean").astype(np.float32).astype(float)),
    "by a matrix product": by_product,
    "at odds with diag": lambda X, Y: (1 - 3e-6) * rbf(1)(X, Y),
    "six decimals": lambda X, Y: rbf(1)(X, Y).round(6),
}


class Own(Kernel):
    def __init__(self, function):
        self.function = function

    def __call__(self, X, Y=None):
        return self.function(X, X if Y is None else Y)

    def diag(self, X):
        return np.ones(len(X))


@pytest.mark.slow
@pytest.mark.parametrize("name", LOW_PRECISION)
@pytest.mark.parametrize("dimension", [1, 2])
@pytest.mark.parametrize("tol", [None, 0, 1e-5])
def test_bounds_hold_at_the_precision_of_a_users_kernel(name, dimension, tol):
    rng = np.random.default_rng(dimension)
    for n, shift in ((400, 0.5), (400, 1e-4), (25, 0.1)):
        X = rng.normal(size=(n, dimension))
        Y = X + shift * rng.normal(size=X.shape)
        result = transport(
            *(Gaussian.from_samples(Z, kernel=Own(LOW_PRECISION[name]), tol=tol) for Z in (X, Y))
        )
        (low, high), exact = result.bounds, gaussian_squared(rbf(1), X, Y)
        assert low <= math.sqrt(exact) <= high < low + 0.1
        assert result.squared == pytest.approx(exact, abs=3e-4)


def test_many_points_stream_under_a_kernel_of_low_precision():
    X, Y = np.random.default_rng(0).normal(size=(2, 20_000, 1)) * [[[1]], [[1.2]]]
    rough, fine = (
        transport(*(Gaussian.from_samples(Z, kernel=Own(k), tol=1e-10) for Z in (X, Y)))
        for k in (single, rbf(1))
    )
    assert rough.bounds[0] < fine.bounds[0] < fine.bounds[1] < min(rough.bounds[1], fine.bounds[0] + 1e-4)
    assert rough.squared == pytest.approx(fine.squared, abs=1e-4)


def test_a_barycenter_under_a_kernel_of_low_precision():
    samples = np.random.default_rng(0).normal(size=(3, 60, 1))
    rough, fine = ([Gaussian.from_samples(X, kernel=Own(k)) for X in samples] for k in (single, rbf(1)))
    low, high = transport(barycenter(rough), rough[0]).bounds
    assert low <= distance(barycenter(fine), fine[0]) <= high < low + 0.05


@pytest.mark.parametrize("dimension", [1, 3])
def test_input_space_at_the_ends_of_the_floats(dimension):
    X, Y = np.random.default_rng(0).normal(size=(2, 30, dimension))

    def between(scale):
        return transport(*(Gaussian.from_samples(Z * scale, kernel=Linear()) for Z in (X, Y)))

    for scale in (1e-170, 1e-158, 1e-140, 1e149):
        low, high = between(scale).bounds
        assert low <= between(1).distance * scale <= high < math.inf
    for call in (
        lambda: between(1e160),
        lambda: Gaussian(1e160, 1),
        lambda: Gaussian(0, 1e305),
        lambda: Linear()(X * 1e160),
        lambda: Embedding(X * 1e160, kernel=Linear()).to_gaussian(),
    ):
        with pytest.raises(ValueError, match="Rescale"):
            call()


@pytest.mark.slow
@pytest.mark.parametrize("weighted", [False, True])
def test_long_tails_are_met_in_one_pass_over_a_large_sample(weighted, monkeypatch):
    rng, passes, project_all = np.random.default_rng(0), [], _nystrom._project_all
    X, weights = rng.lognormal(0, 0.6, (150_000, 2)), rng.random(150_000) ** weighted
    monkeypatch.setattr(_nystrom, "_project_all", lambda *given: passes.append(1) or project_all(*given))
    large = Gaussian.from_samples(X, kernel=RBF(0.5), sample_weight=weights)
    assert len(passes) == 1 and large.error**2 <= 1e-4 * large._summary.variance()
    # The cost to a single point is 2 − 2 E k(x, point), for any covariance.
    point = np.array([[4.0, 1.0]])
    low, high = transport(large, Gaussian.from_samples(point, kernel=RBF(0.5))).bounds
    assert low <= math.sqrt(2 - 2 * np.average(rbf(0.5)(X, point)[:, 0], weights=weights)) <= high
