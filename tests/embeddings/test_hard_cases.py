"""Skewed and irrelevant columns, steep trends, failed simulations, several observations, read-only memory."""

import pickle
from contextlib import suppress

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import rbf
from scipy.stats import norm, rankdata
from simulators import (
    SharedLetters,
    failure_errors,
    log_normal_errors,
    noise_column_errors,
    poisson_errors,
    posterior,
    repeated_errors,
    steep_errors,
)
from threadpoolctl import threadpool_limits

import kwnb
from kwnb import RBF, AccuracyWarning, ConditionalEmbedding, Embedding, kernel_bayes
from kwnb._inputs import Table
from kwnb.embeddings._ridge import factor_ridge

METHODS = ["importance", "fukumizu"]


@pytest.fixture(autouse=True, scope="module")
def one_blas_thread():
    with threadpool_limits(1):
        yield


def assert_near(errors_of, mean, factor, seeds=6, **options):
    """On every seed, the mean is within this many standard deviations, and the variance within a factor."""
    means, ratios = np.array([errors_of(seed, **options) for seed in range(seeds)]).T
    assert abs(means).max() < mean and 1 / factor < ratios.min() and ratios.max() < factor


def assert_semidefinite(cov):
    assert cov.diagonal().min() >= 0 and np.linalg.eigvalsh(cov)[0] >= -1e-12 * cov.trace()


@pytest.mark.parametrize("method", METHODS)
def test_a_log_normal_observation(method):
    assert_near(log_normal_errors, 0.25, 1.25**2, method=method)


def test_a_rate_and_a_count_that_span_decades():
    assert_near(poisson_errors, 0.25, 1.25**2)


@pytest.mark.parametrize("method", METHODS)
def test_an_observation_beside_four_columns_of_noise(method):
    assert_near(noise_column_errors, 0.25, 1.6, seeds=4, method=method)


def test_the_variance_under_a_steep_trend():
    assert_near(steep_errors, 0.4, 1.6, seeds=4)


@pytest.mark.parametrize("options", [{}, {"method": "fukumizu"}, {"observations": (0, -1, 0.2)}])
def test_a_failed_simulation_counts_as_tried(options):
    assert_near(failure_errors, 0.15, 1.3, **options)


def test_a_missing_parameter_is_no_failed_simulation():
    rng = np.random.default_rng(0)
    theta = rng.normal(size=600)
    y = rng.normal(theta)
    y[y > 0.5] = np.nan
    holed = ConditionalEmbedding(np.r_[np.nan, np.nan, theta], np.r_[0, np.nan, y], nan_policy="omit")
    found = kernel_bayes(Embedding(theta, kernel=holed.kernel_x), holed, 0)
    assert_allclose(found.weights, posterior(theta, y, 0).weights)


@pytest.mark.slow
@pytest.mark.parametrize(("m", "n"), [(2, 2000), (5, 5000), (20, 20_000)])
def test_several_observations_give_the_conjugate_posterior_or_a_warning(m, n):
    errors = []
    for seed in range(10):
        with suppress(AccuracyWarning):  # raised where an observation lies far from the rest
            errors.append(repeated_errors(seed, m, n))
    means, ratios = np.transpose(errors)
    assert len(errors) >= 6 and abs(means).max() < 0.4 and abs(np.log(ratios)).max() < np.log(1.4)


def test_several_observations_under_another_prior_and_by_name():
    rng = np.random.default_rng(0)
    theta = rng.uniform(-5, 5, 5000)
    Y = pd.DataFrame({"up": rng.normal(theta, 2), "down": rng.normal(-theta, 2)})
    model = ConditionalEmbedding(theta, Y)
    prior = Embedding(rng.normal(-1, 1, 5000), kernel=model.kernel_x)
    seen = pd.DataFrame({"down": [-1, 0, -2], "up": [2, 1, 0]})
    found = kernel_bayes(prior, model, observations=seen)
    assert found.mean[0] == pytest.approx((-1 + 6 / 4) / 2.5, abs=0.25 / 2.5**0.5)
    assert found.cov[0, 0] == pytest.approx(1 / 2.5, rel=0.2)
    assert_allclose(kernel_bayes(prior, model, observations=seen[::-1]).weights, found.weights)
    one = kernel_bayes(prior, model, observations=seen[:1])
    assert_array_equal(one.weights, kernel_bayes(prior, model, [2, -1]).weights)


def test_several_tosses_of_a_coin_named_by_a_word():
    words, tosses = ["a"] * 600 + ["b"] * 600, [1] * 480 + [0] * 600 + [1] * 120
    model = ConditionalEmbedding(words, tosses, kernel_x=SharedLetters())
    prior = Embedding(["a", "b"], kernel=SharedLetters(), weights=[1, 3])
    found = kernel_bayes(prior, model, observations=[1, 1, 0, 1])
    assert found.expectation(lambda X: X == "a") == pytest.approx(16 / 19, abs=0.01)


def test_doubtful_observations_are_named():
    rng = np.random.default_rng(0)
    theta = rng.uniform(-8, 8, 2000)
    model = ConditionalEmbedding(theta, rng.normal(theta))
    prior = Embedding(rng.normal(size=2000), kernel=model.kernel_x)
    for error, message, options in [
        (TypeError, "either observation", {}),
        (TypeError, "either observation", {"observation": 0, "observations": [0]}),
        (ValueError, "observations is empty", {"observations": []}),
        (ValueError, "observations has a missing", {"observations": [0, np.nan]}),
        (ValueError, "fukumizu.*one observation", {"observations": [0, 1], "method": "fukumizu"}),
    ]:
        with pytest.raises(error, match=message):
            kernel_bayes(prior, model, **options)
    for message, observations in [
        ("Row 1 of observations lies outside", [0, 12]),
        ("too few for so many", rng.normal(size=100)),
        ("1 of the observations lie so far", [0, 0.5, -0.5, 0, 4]),
        ("all but rules", [6, 6.5, 5.5, 6, 7, 6]),
    ]:
        with pytest.warns(AccuracyWarning) as caught:
            kernel_bayes(prior, model, observations=observations)
        assert message in str(caught[0].message)


def test_only_strongly_skewed_columns_get_normal_scores():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(2000, 3))
    plain = np.column_stack([z[:, 0], np.exp(0.3 * z[:, 1]), z[:, 2] > 1.5])
    columns = ConditionalEmbedding(z, plain).kernel_y._encoding.columns
    assert [len(column.knots) for column in columns] == [2, 2, 2]

    Y = pd.DataFrame(
        {"plain": z[:, 0], "wait": -np.exp(2 * z[:, 1]), "count": rng.poisson(np.exp(2 * z[:, 2]))}
    )
    kernel = ConditionalEmbedding(z, Y).kernel_y
    scores, knots = (
        np.column_stack([z[:, 0], norm.ppf((rankdata(Y.iloc[:, 1:], axis=0) - 0.5) / 2000)]),
        [column.knots for column in kernel._encoding.columns],
    )
    scores *= [
        (own[-1][1] - own[0][1]) / span
        for own, span in zip(knots, [knots[0][1][0], *np.ptp(scores[:, 1:], axis=0)])
    ]
    assert abs(kernel(Y[:200]) - rbf(kernel.gamma)(scores[:200], scores[:200])).mean() < 0.01
    assert len(knots[0]) == 2 and all(2 < len(own) <= 25 for own in knots[1:])
    assert_array_equal(kernel(Y.iloc[:9, ::-1]), kernel(Y[:9]))
    assert kernel([[0, 1e3, 0]], [[0, 2e3, 0]]) < 1e-6  # past the ends, values are still told apart
    again = ConditionalEmbedding(z[::-1], Y[::-1]).kernel_y
    assert again._encoding == kernel._encoding and len({kernel, pickle.loads(pickle.dumps(kernel))}) == 1


def test_a_straight_line_in_a_skewed_x_stays_straight():
    rng = np.random.default_rng(0)
    x = rng.exponential(size=2000)
    grid = np.array([0.1, 1, 2, 3])
    assert_allclose(ConditionalEmbedding(x, rng.normal(5 * x)).mean_given(grid)[:, 0], 5 * grid, atol=0.4)


def test_a_weak_column_is_kept_where_many_pairs_show_it():
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (12_000, 2))
    model = ConditionalEmbedding(X, rng.normal(X @ [4, 0.1]))
    grid = np.linspace(-2, 2, 20)
    high, low = (model.mean_given(np.column_stack([grid, 0 * grid + x1])) for x1 in (2, -2))
    assert np.mean(high - low) == pytest.approx(0.4, abs=0.12)


def test_an_irrelevant_parameter_keeps_its_prior():
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (1500, 2))
    model = ConditionalEmbedding(X, rng.normal(5 * X[:, 0]))
    assert_array_equal(model.given([1, -2]).weights, model.given([1, 2]).weights)
    prior = Embedding(rng.normal([0, 1], [1, 0.6], (1500, 2)), kernel=model.kernel_x)
    found = kernel_bayes(prior, model, 0)
    assert found.mean[1] == pytest.approx(1, abs=0.15) and found.cov[1, 1] == pytest.approx(0.36, rel=0.35)
    with pytest.warns(AccuracyWarning, match="outside the range of X"):
        model.given([1, 200])


@pytest.mark.parametrize("n", [80, 1200])  # densely, and on landmarks
def test_leave_one_out_matches_a_refit(n):
    rng = np.random.default_rng(0)
    X, targets, weights = rng.normal(size=(n, 1)), rng.normal(size=(n, 2)), rng.uniform(0.1, 3, n)
    found, K = factor_ridge(RBF(1), Table(X), 0.1, weights).leave_one_out(targets), rbf(1)(X, X)
    for i in (0, X.argmax()):
        rest = np.arange(n) != i
        beta = np.linalg.solve(K[rest][:, rest] + np.diag(0.1 / weights[rest]), K[rest, i])
        assert_allclose(found[i], beta @ targets[rest], atol=1e-4)


def test_a_covariance_that_the_residuals_confirm_is_that_of_the_weights():
    rng = np.random.default_rng(0)
    x = rng.uniform(-4, 4, 5000)
    found = ConditionalEmbedding(x, rng.normal(x)).given(1)
    assert found.cov[0, 0] == pytest.approx(found.expectation(np.square)[0] - found.mean[0] ** 2, rel=1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_every_rule_gets_the_covariance_of_a_steep_line(seed):
    """The kernels are far wider than these distributions, so the weights alone cannot."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, 4000)
    model = ConditionalEmbedding(
        x, rng.normal(100 * x), kernel_x=RBF(0.1), kernel_y=RBF(1e-5), regularization=1e-8
    )
    narrow = Embedding(1 + 0.01 * norm.ppf((np.arange(999) + 0.5) / 999), kernel=model.kernel_x)
    assert_allclose([model.given(1).cov, model.given(1).density().cov], 1, rtol=0.25)
    assert_allclose(model.marginal(narrow).cov, 2, rtol=0.25)
    assert_allclose(model.joint(narrow).cov, [[1e-4, 1e-2], [1e-2, 2]], rtol=0.25)
    belief = kernel_bayes(Embedding(x, kernel=model.kernel_x), model, 100)
    assert_allclose(belief.cov, 1e-4, rtol=0.25)
    assert_allclose(model.marginal(belief).cov, 2, rtol=0.25)


@pytest.mark.filterwarnings("ignore::kwnb.AccuracyWarning")
@pytest.mark.parametrize("seed", range(12))
def test_no_covariance_is_indefinite(seed):
    rng, n = np.random.default_rng(seed), [4, 30, 200][seed % 3]
    X = rng.normal(size=(n, 2))
    Y = np.column_stack([X @ rng.normal(0, 30, (2, 2)) + rng.normal(size=(n, 2)), np.full(n, 7.0)])
    Y = np.column_stack([Y, 2 * Y[:, 0]])
    model = ConditionalEmbedding(X, Y, kernel_x=[None, RBF(0.1), kwnb.Polynomial(1, 1, 1), RBF(3)][seed % 4])
    prior = Embedding(X / 2, kernel=model.kernel_x, weights=np.r_[n, rng.normal(0.5, 2, n - 1)])
    made = [prior, *model.given_each(X[:3] + 0.5), kwnb.CrossCovariance(X, Y)(lambda X: 2 + 3 * X[:, 0] ** 3)]
    central = Y[np.linalg.norm(X, axis=1).argmin()]  # the prior rules out the outer ones
    made += [kernel_bayes(prior, model, central, method=method) for method in METHODS]
    made += [
        kernel_bayes(prior, model, observations=[central] * 2),
        model.marginal(prior),
        model.joint(made[-1]),
    ]
    for embedding in made:
        assert_semidefinite(embedding.cov)


def test_weights_that_give_a_negative_variance_get_a_warning():
    points = [[-1, 0], [1, 0], [0, -2], [0, 2]]
    with pytest.warns(AccuracyWarning, match="negative variance"):
        cov = Embedding(points, kernel=RBF(1), weights=[0.6, 0.6, -0.1, -0.1]).cov
    assert_allclose(cov, [[1.2, 0], [0, 0]], atol=1e-15)


def test_a_copy_keeps_the_covariance_without_the_model():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 900)
    model = ConditionalEmbedding(x, rng.normal(100 * x), kernel_x=RBF(0.1))
    for embedding in (model.given(1), model.joint(Embedding(x / 9, kernel=model.kernel_x))):
        stored = pickle.dumps(embedding)
        assert len(stored) < 30_000  # the model stays behind
        for copy in (pickle.loads(stored), Embedding._from_parts(*embedding._parts())):
            assert_array_equal(copy.cov, embedding.cov)
    assert pickle.loads(pickle.dumps(model.given(1e6))).weights.max() == 0


def results_of(model, prior):
    x, y = np.zeros(prior.points.shape[1]), 0.5
    made = [model.given(x), model.marginal(prior), model.joint(prior)]
    made += [kernel_bayes(prior, model, y, method=method) for method in METHODS]
    made += [kernel_bayes(prior, model, observations=[y, y])]
    moments = [np.r_[e.mean, e.cov.ravel()] for e in made]
    return np.concatenate([*moments, model.mean_given(x)[0], made[0].sample(3)[:, 0], made[0].density().mean])


def results_if_read_only(model, prior):
    assert not model._fit.xs.points.flags.writeable
    return results_of(model, prior)


@pytest.mark.slow
def test_a_worker_with_read_only_arrays_gives_the_same_results():
    rng, jobs = np.random.default_rng(0), []
    for n, dimension in [(500, 2), (3000, 1)]:  # densely, and on landmarks
        X = rng.normal(size=(n, dimension))
        model = ConditionalEmbedding(X, rng.normal(X.sum(axis=1)))
        jobs.append((model, Embedding(X, kernel=model.kernel_x)))
    with joblib.Parallel(2, max_nbytes=0) as workers:
        found = workers(joblib.delayed(results_if_read_only)(*job) for job in jobs)
    for theirs, job in zip(found, jobs):
        assert_allclose(theirs, results_of(*job), atol=1e-9)


def test_plots_use_the_name_of_a_series():
    rng = np.random.default_rng(0)
    theta = pd.Series(rng.normal(size=300), name="rate in $")
    y = pd.Series(rng.normal(theta), name="reading")
    model = ConditionalEmbedding(theta, y)
    prior = Embedding(theta.rename("belief"), kernel=model.kernel_x)
    for embedding, label in [
        (prior, "belief"),
        (Embedding(theta.rename(None), kernel=RBF(1)), "value"),
        (model.given(0), "reading"),
        (model.marginal(prior), "reading"),
        (kernel_bayes(prior, model, 0), r"rate in \$"),
        (kwnb.CrossCovariance(y, theta).adjoint(lambda X: np.ones(300)), "reading"),
    ]:
        figure, ax = plt.subplots()
        assert embedding.plot(ax).get_xlabel() == label
        plt.close(figure)
