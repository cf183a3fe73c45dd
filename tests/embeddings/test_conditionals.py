"""Conditional embeddings, and the sum, product and Bayes' rules."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import rbf
from simulators import NORMAL_CASES, SharedLetters, circle_errors, normal_errors
from threadpoolctl import threadpool_limits

import kwnb
from kwnb import RBF, AccuracyWarning, ConditionalEmbedding, Embedding, kernel_bayes

METHODS = ["importance", "fukumizu"]


def noisy_line(n, seed=0, dimension=1):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-4, 4, (n, dimension))
    return X, X + rng.normal(size=X.shape)


@pytest.fixture(autouse=True, scope="module")
def one_blas_thread():
    """The dense formulas are many small solves, which BLAS threads slow down on a busy machine."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="module")
def line():
    model = ConditionalEmbedding(*noisy_line(3000))
    return model, Embedding(np.random.default_rng(1).normal(size=2000), kernel=model.kernel_x)


# Dense; on landmarks; and dense again, since six dimensions do not compress.
@pytest.mark.filterwarnings("ignore:The prior is too narrow")
@pytest.mark.parametrize(
    ("n", "dimension", "tolerance"), [(150, 2, 1e-10), (1500, 1, 1e-8), (1100, 6, 1e-10)]
)
def test_every_rule_matches_its_dense_formula(n, dimension, tolerance):
    (X, Y), rng = noisy_line(n, dimension=dimension), np.random.default_rng(1)
    gamma = 0.6 / dimension
    k, ell, eye = rbf(gamma), rbf(gamma / 3), np.eye(n)
    U, alpha, y = rng.uniform(-2, 2, (200, dimension)), rng.normal(1, 1, 200), np.full((1, dimension), 0.3)
    model = ConditionalEmbedding(X, Y, kernel_x=RBF(gamma), kernel_y=RBF(gamma / 3), regularization=1e-3)
    prior = Embedding(U, kernel=RBF(gamma), weights=alpha)

    def close(found, expected):
        assert_allclose(found, expected, rtol=0, atol=tolerance)

    beta = np.linalg.solve(k(X, X) + n * 1e-3 * eye, k(X, U))
    g = beta @ alpha / alpha.sum()
    close(model.given(U[0]).weights, beta[:, 0])
    close([e.weights for e in model.given_each(U)], beta.T)
    close(model.mean_given(U), beta.T @ Y / beta.sum(0)[:, None])
    close(model.marginal(prior)(U), g @ ell(Y, U))
    close(model.joint(prior)(U, U[::-1]), g @ (k(X, U) * ell(Y, U[::-1])))

    G, root = ell(Y, Y), np.sqrt(np.maximum(n * g, 0))
    assert g.min() < 0
    w = root * np.linalg.solve(root[:, None] * G * root + n * 1e-3 * eye, root * ell(Y, y)[:, 0])
    close(kernel_bayes(prior, model, y).weights, w / w.sum())
    LG = n * g[:, None] * G
    w = LG @ np.linalg.solve(LG @ LG + n * 2e-3 * eye, n * g * ell(Y, y)[:, 0])
    close(kernel_bayes(prior, model, y, method="fukumizu", regularization=2e-3).weights, w / w.sum())


def test_the_default_regularization_is_near_the_best_by_leave_one_out():
    X, Y = noisy_line(120)
    K, L = rbf(0.5)(X, X), rbf(0.3)(Y, Y)

    def left_out_error(regularization):
        total = 0
        for i in range(120):
            rest = np.arange(120) != i
            beta = np.linalg.solve(K[rest][:, rest] + 120 * regularization * np.eye(119), K[rest, i])
            total += 1 - 2 * beta @ L[rest, i] + beta @ L[rest][:, rest] @ beta
        return total

    chosen = ConditionalEmbedding(X, Y, kernel_x=RBF(0.5), kernel_y=RBF(0.3)).regularization
    assert left_out_error(chosen) < 1.01 * min(map(left_out_error, np.logspace(-6, 0, 13)))


@pytest.mark.parametrize(("seed", "units"), [(0, (1, 1)), (1, (1e-6, 1e5)), (2, (300, 0.01))])
def test_the_circle(seed, units):
    assert max(circle_errors(seed, *units)) < 0.12


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", ["draws from the prior", "draws shifted by 2, with SD 6", "2-D, columns in units 10⁷ apart"]
)
def test_the_normal_example(case):
    mean, sd = np.median([normal_errors(seed, "importance", **NORMAL_CASES[case]) for seed in range(20)], 0)
    assert mean < 0.06 and sd < 0.045


def test_sum_and_product_rules_match_a_linear_gaussian_model(line):
    model, rng = line[0], np.random.default_rng(2)
    x = rng.normal(1, 0.8, 5000)
    prior = Embedding(x, kernel=model.kernel_x)
    marginal, joint = model.marginal(prior), model.joint(prior)
    assert_allclose(joint.mean, [1, 1], atol=0.08)
    assert_allclose(joint.cov, [[0.64, 0.64], [0.64, 1.64]], rtol=0.1)
    assert joint.expectation(lambda X, Y: X * Y) == pytest.approx(1.64, rel=0.1)

    # Under RBF(γ), the embedding of N(m, v) is exp(−γ(y − m)² / (1 + 2γv)) / √(1 + 2γv).
    grid, gamma = np.linspace(-4, 5, 19), model.kernel_y.gamma
    widening = 1 + 2 * gamma * 1.64
    assert_allclose(marginal(grid), np.exp(-gamma * (grid - 1) ** 2 / widening) / widening**0.5, atol=0.03)

    assert kwnb.mmd(joint, Embedding((x, rng.normal(x)), kernel=joint.kernel)) < 0.05
    assert kwnb.mmd(joint, Embedding((x, rng.permutation(rng.normal(x))), kernel=joint.kernel)) > 0.1
    assert [half.shape for half in joint.points + joint.sample(7)] == [(3000, 1)] * 2 + [(7, 1)] * 2
    assert_allclose(joint.density().cov, joint.cov, rtol=0.1)
    assert kwnb.mmd(joint, joint.to_gaussian()) < 0.05


@pytest.mark.parametrize("method", METHODS)
def test_a_posterior_is_the_next_prior(line, method):
    model, belief = line
    for observation in (1.0, 0.2, 1.2):
        belief = kernel_bayes(belief, model, observation, method=method)
        assert belief.weights.sum() == pytest.approx(1, abs=1e-12)
    assert belief.mean[0] == pytest.approx(0.6, abs=0.1)
    assert belief.cov[0, 0] ** 0.5 == pytest.approx(0.5, rel=0.15)


def test_conditionals_are_as_far_apart_as_samples_of_them(line):
    model, noise = line[0], np.random.default_rng(3).normal(size=2000)
    found = kwnb.distance(*(e.to_gaussian() for e in model.given_each([-1, 1])))
    exact = kwnb.distance(*(kwnb.Gaussian.from_samples(x + noise, kernel=model.kernel_y) for x in (-1, 1)))
    assert found == pytest.approx(exact, rel=0.1)


def test_defaults_follow_a_fast_oscillation():
    rng, grid = np.random.default_rng(0), np.linspace(-2.8, 2.8, 200)
    x = rng.uniform(-3, 3, 3000)
    model = ConditionalEmbedding(x, np.sin(15 * x) + 0.2 * rng.normal(size=3000))
    assert np.sqrt(np.mean((model.mean_given(grid)[:, 0] - np.sin(15 * grid)) ** 2)) < 0.06


@pytest.mark.parametrize("n", [300, 3000])
def test_units_offsets_and_row_order_change_nothing(n):
    (X, Y), order = noisy_line(n), np.random.default_rng(1).permutation(n)
    plain = ConditionalEmbedding(X, Y).given(1)
    moved = ConditionalEmbedding(1e-4 * X[order], 50 * Y[order] + 1e7).given(1e-4)
    assert_allclose(moved.weights, plain.weights[order], atol=1e-7)
    assert_allclose(moved.mean, 50 * plain.mean + 1e7, rtol=0, atol=1e-3)


def test_columns_are_matched_by_name():
    X, Y = (
        pd.DataFrame(Z * [1, 1000], columns=list(names))
        for Z, names in zip(noisy_line(400, 0, 2), ("ab", "uv"))
    )
    model, turned = ConditionalEmbedding(X, Y), ConditionalEmbedding(X[["b", "a"]], Y[["v", "u"]])
    x, y = pd.Series({"b": 500, "a": 1}), pd.Series({"v": 500, "u": 1})
    assert_allclose(model.given(x).weights, model.given([1, 500]).weights)
    assert_allclose(model.given(x).mean, turned.given(x).mean[::-1], rtol=1e-6)
    first = kernel_bayes(Embedding(X, kernel=model.kernel_x), model, [1, 500])
    second = kernel_bayes(Embedding(X[["b", "a"]], kernel=model.kernel_x), model, y)
    assert_allclose(first.weights, second.weights)


def test_incomplete_pairs_are_dropped_together():
    X, Y = noisy_line(60)
    holed_x, holed_y = X.copy(), Y.copy()
    holed_x[0], holed_y[1] = np.nan, np.inf
    with pytest.raises(ValueError, match="row 0.*omit"):
        ConditionalEmbedding(holed_x, holed_y)
    found = ConditionalEmbedding(holed_x, holed_y, nan_policy="omit")
    assert_allclose(found.given(0).weights, ConditionalEmbedding(X[2:], Y[2:]).given(0).weights)


def test_discrete_parameters_follow_the_counts():
    """Words as parameters, and coin tosses as observations: Bayes' rule by hand gives 0.8 × 1 : 0.2 × 3."""
    words, tosses = ["a"] * 600 + ["b"] * 600, [1] * 480 + [0] * 600 + [1] * 120
    model = ConditionalEmbedding(words, tosses, kernel_x=SharedLetters())
    prior = Embedding(["a", "b"], kernel=SharedLetters(), weights=[1, 3])
    assert model.given("a").mean[0] == pytest.approx(0.8)
    assert kernel_bayes(prior, model, 1).expectation(lambda X: X == "a") == pytest.approx(4 / 7, abs=0.01)
    assert model.joint(prior).expectation(lambda X, Y: (X == "b") * Y[:, 0]) == pytest.approx(0.15)
    assert model.joint(prior)("b", 1) == pytest.approx(
        0.75 * (0.2 + 0.8 * np.exp(-model.kernel_y.gamma)), abs=0.01
    )


def test_models_are_picklable_and_own_their_data():
    X, Y = noisy_line(1500)
    model = ConditionalEmbedding(X, Y)
    before = model.given(1).mean
    X += 1
    Y += 1
    assert_allclose(pickle.loads(pickle.dumps(model)).given(1).mean, before)
    assert "1500 pairs" in repr(model) and "landmarks" in model._repr_html_()


def test_200_000_pairs_need_little_memory():
    X, Y = noisy_line(200_000)
    tracemalloc.start()
    model = ConditionalEmbedding(X, Y)
    prior = Embedding(np.random.default_rng(1).normal(size=20_000), kernel=model.kernel_x)
    means = [kernel_bayes(prior, model, 1, method=method).mean[0] for method in METHODS]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert_allclose(means, 0.5, atol=0.03)
    with pytest.raises(ValueError, match="16.0 GB.*batches"):
        model.given_each(np.zeros(10_000))


def test_too_few_landmarks_get_a_warning(monkeypatch):
    monkeypatch.setattr("kwnb.landmarks._stopping.MAX_RANK", 20)
    with pytest.warns(AccuracyWarning, match="20 landmarks leave"):
        ConditionalEmbedding(*noisy_line(7000, dimension=2))


@pytest.mark.parametrize("method", METHODS)
def test_leaving_the_simulated_range_gets_a_warning(line, method):
    model, prior = line
    with pytest.warns(AccuracyWarning) as caught:
        kernel_bayes(prior, model, 9, method=method)
    assert "observation lies outside" in str(caught[0].message)
    with pytest.warns(AccuracyWarning, match="prior lies outside"):
        kernel_bayes(Embedding(4 * prior.points, kernel=model.kernel_x), model, 0, method=method)
    with pytest.raises(ValueError, match="sum to about 0"), pytest.warns(AccuracyWarning):
        kernel_bayes(prior, model, 1e6, method=method)


def test_gaps_and_unresolved_priors_get_a_warning(line):
    X, Y = noisy_line(600, dimension=2)
    model = ConditionalEmbedding(X[:, 0], X[:, :1] + 0.2 * (Y - X))
    with pytest.warns(AccuracyWarning, match="observation lies outside"):
        kernel_bayes(Embedding(X[:, 0], kernel=model.kernel_x), model, [3.5, -3.5])
    model, prior = line
    with pytest.warns(AccuracyWarning, match="rests on about"):
        kernel_bayes(Embedding(prior.points / 200, kernel=model.kernel_x), model, 0)
    own = ConditionalEmbedding(*noisy_line(3000), kernel_x=RBF(0.5))
    with pytest.warns(AccuracyWarning, match="too narrow"):
        kernel_bayes(Embedding(prior.points / 10, kernel=RBF(0.5)), own, 0)
    with pytest.warns(AccuracyWarning, match="far below 1"):
        model.mean_given([0, 6.5])
    with pytest.raises(ValueError, match="sum to about 0"):
        model.given(100).density()


def test_mistakes_are_named(line):
    (model, prior), x = line, pd.Series([0.0, 1, 3])
    for error, message, call in [
        (ValueError, "3 rows and Y has 2", lambda: ConditionalEmbedding(x, [1, 2])),
        (ValueError, "3 rows and Y has 2", lambda: kwnb.CrossCovariance(x, [1, 2])),
        (ValueError, "different orders", lambda: ConditionalEmbedding(x, x[::-1])),
        (ValueError, "rows of Y are equal.*kernel_y", lambda: ConditionalEmbedding(x, 0 * x)),
        (ValueError, "regularization", lambda: ConditionalEmbedding(x, x, regularization=0)),
        (TypeError, "kernel_x must be a Kernel", lambda: ConditionalEmbedding(x, x, kernel_x="rbf")),
        (ValueError, "given_each", lambda: model.given([1, 2])),
        (ValueError, "observation must be one point with 1", lambda: kernel_bayes(prior, model, [1, 2])),
        (ValueError, "1 feature.*observation has 2", lambda: kernel_bayes(prior, model, [[1, 2]])),
        (ValueError, "observation has a missing", lambda: kernel_bayes(prior, model, np.nan)),
        (ValueError, "method", lambda: kernel_bayes(prior, model, 0, method="abc")),
        (ValueError, r"gamma=7.*kernel_x", lambda: kernel_bayes(Embedding(x, kernel=RBF(7)), model, 0)),
        (TypeError, "prior must be an Embedding", lambda: model.marginal(x)),
        (TypeError, "likelihood must be", lambda: kernel_bayes(model, prior, 0)),
        (TypeError, "both X and Y", lambda: model.joint(prior)([0])),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("n_clusters, gap", [(2, 1e3), (3, 30), (3, 1e3), (3, 1e6), (12, 1e3)])
def test_defaults_see_within_far_apart_clusters(n_clusters, gap):
    rng = np.random.default_rng(0)
    offsets, centres = rng.uniform(-2, 2, 3000), gap * rng.integers(n_clusters, size=3000)
    model = ConditionalEmbedding(centres + offsets, np.sin(offsets) + 0.2 * rng.normal(size=3000))
    assert_allclose(model.mean_given(gap + np.array([-1, 0, 1]))[:, 0], np.sin([-1, 0, 1]), atol=0.1)


def test_a_polynomial_kernel_far_from_the_origin_gets_a_warning():
    rng = np.random.default_rng(0)
    years, line = rng.uniform(1990, 2020, 500), kwnb.Polynomial(1, 1, 1)
    y = 0.1 * (years - 2005) + rng.normal(size=500)
    with pytest.warns(AccuracyWarning, match="Centre and scale X"):
        ConditionalEmbedding(years, y, kernel_x=line)
    assert_allclose(ConditionalEmbedding(years - 2005, y, kernel_x=line).mean_given(10), 1, atol=0.2)
