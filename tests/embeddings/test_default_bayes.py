"""Bayes' rule under its defaults: clusters, long series, bounded priors, and observations that do not fit."""

from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import norm, truncnorm
from simulators import PROBLEMS, decay, noisy, problem_errors, total_variation

import kwnb
from kwnb import AccuracyWarning, ConditionalEmbedding, Embedding, kernel_bayes
from kwnb.embeddings._simulations import simulations_of

TIMES = np.linspace(0, 4, 150)
THREE_PARAMETERS = PROBLEMS["a decay's rate, height and floor, 150 values"]


def fitted(theta, y):
    model = ConditionalEmbedding(theta, y)
    return Embedding(theta, kernel=model.kernel_x), model


def first_warning(prior, model, seen):
    """Far enough from the simulations, the warning is followed by a refusal."""
    with pytest.warns(AccuracyWarning) as caught, suppress(ValueError):
        kernel_bayes(prior, model, seen)
    return str(caught[0].message)


def moments(points, weights):
    return weights @ points, np.sqrt(weights @ (points - weights @ points) ** 2)


@pytest.fixture(scope="module")
def series():
    return fitted(*noisy(decay(150), 0.1, ([0.2], [3]), 800).draw(np.random.default_rng(0)))


@pytest.fixture(scope="module")
def three_parameters():
    return fitted(*THREE_PARAMETERS.draw(np.random.default_rng(0)))


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_posterior_is_the_exact_one(name):
    """Returning the prior, or twice the width, fails by far. The wave's limits are in the manual."""
    means, ratios, gaps = problem_errors(PROBLEMS[name], 0, n_observations=9)[0]
    slack = 1.5 if "frequency" in name else 1
    assert np.median(means) < 0.5 * slack and np.median(gaps) < 0.25 * slack
    assert np.median(ratios, axis=0).min() > 0.7 and np.median(ratios, axis=0).max() < 1.4 * slack


@pytest.mark.parametrize("method", ["importance", "fukumizu"])
@pytest.mark.parametrize("n", [800, 3000])  # the draws are moved, and they stay
def test_an_offset_in_some_runs_changes_nothing(n, method):
    rng = np.random.default_rng(0)
    theta = rng.normal(size=n)
    y = rng.normal(theta, 0.3) + 100 * rng.integers(0, 2, n)
    prior, model = fitted(theta, y)
    for seen in (1, 101):
        found = kernel_bayes(prior, model, seen, method=method)
        assert found.mean[0] == pytest.approx(1 / 1.09, abs=0.1)
        assert found.cov[0, 0] ** 0.5 == pytest.approx(0.3 / 1.09**0.5, rel=0.2)
    assert "lies outside" in first_warning(prior, model, 50)


def test_a_conditional_sees_within_clusters_of_y():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 3000)
    model = ConditionalEmbedding(x, rng.normal(np.sin(4 * x), 0.2) + 100 * rng.integers(0, 2, 3000))
    found = [e.expectation(lambda y: (y[:, 0] + 50) % 100 - 50) for e in model.given_each([0.4, 1.2])]
    assert_allclose(found, np.sin([1.6, 4.8]), atol=0.1)


def test_a_long_series_gives_the_exact_width_under_any_prior(series):
    (prior, model), rng = series, np.random.default_rng(1)
    grid, seen = np.linspace(0.2, 3, 3000), rng.normal(2 * np.exp(-1.5 * TIMES), 0.1)
    logs = norm.logpdf(seen, 2 * np.exp(-np.outer(grid, TIMES)), 0.1).sum(axis=1)
    narrow = Embedding(rng.normal(1.46, 0.03, 2000), kernel=model.kernel_x)
    for belief, log_prior in ((prior, 0), (narrow, norm.logpdf(grid, 1.46, 0.03))):
        found, (mean, sd) = kernel_bayes(belief, model, seen), moments(grid, softmax(logs + log_prior))
        assert abs(found.mean[0] - mean) < 0.6 * sd and 0.75 < found.cov[0, 0] ** 0.5 / sd < 1.3


def test_everything_about_a_narrow_posterior_agrees(three_parameters, tmp_path):
    """Hardly one of the draws lies within this posterior."""
    seen = THREE_PARAMETERS.simulate(np.random.default_rng(1), np.array([[1.5, 1, 0]]))[0]
    found = kernel_bayes(*three_parameters, seen)
    sd = np.sqrt(found.cov.diagonal())
    assert_allclose(sd, moments(*THREE_PARAMETERS.exact(seen))[1], rtol=0.5)
    assert_allclose(found.expectation(lambda x: (x - found.mean) ** 2), sd**2)
    assert_allclose(np.sqrt(found.density().cov.diagonal()), sd, rtol=0.2)
    assert_allclose(found.sample(200).std(axis=0), sd, rtol=0.2)
    kwnb.save(found, tmp_path / "posterior")
    assert_array_equal(kwnb.load(tmp_path / "posterior").density().cov, found.density().cov)


def test_two_series_in_turn_or_at_once_narrow_the_posterior(three_parameters):
    (prior, model), truth = three_parameters, np.array([[1.5, 1, 0]])
    both = THREE_PARAMETERS.simulate(np.random.default_rng(2), truth.repeat(2, axis=0))
    first = kernel_bayes(prior, model, both[0])
    for found in (kernel_bayes(first, model, both[1]), kernel_bayes(prior, model, observations=both)):
        assert_allclose(found.cov.diagonal() / first.cov.diagonal(), 0.5, atol=0.2)
        assert (abs(found.mean - truth) < 3.5 * np.sqrt(found.cov.diagonal())).all()


def test_the_order_of_the_simulations_does_not_matter():
    rng = np.random.default_rng(0)
    problem = noisy(decay(20), 0.1, ([0.2], [3]), 300)
    (theta, y), seen, order = problem.draw(rng), problem.draw(rng, 1)[1], rng.permutation(300)
    plain, shuffled = (kernel_bayes(*fitted(theta[rows], y[rows]), seen) for rows in (slice(None), order))
    assert_allclose(shuffled.points, plain.points[order], atol=1e-6)
    assert_allclose(shuffled.weights, plain.weights[order], atol=1e-6)


def test_whole_numbers_are_never_moved():
    rng = np.random.default_rng(0)
    theta = np.column_stack([rng.integers(1, 4, 1000), rng.normal(size=1000)])
    found = kernel_bayes(*fitted(theta, rng.normal(theta, [0.5, 0.05])), [1.5, 0.3])
    assert_array_equal(found.points[:, 0], theta[:, 0])
    assert found.expectation(lambda x: x[:, 0] == 1) == pytest.approx(0.495, abs=0.15)
    assert found.cov[1, 1] ** 0.5 == pytest.approx(0.05, rel=0.25)


@pytest.mark.parametrize(
    ("draw", "prior", "noise", "seen", "high"),
    [
        (lambda rng: rng.random(800), None, 0.15, [-0.1], 1),
        (lambda rng: rng.random(800), None, 0.02, [1], 1),
        (lambda rng: rng.uniform(-1, 2, 2000), lambda rng: rng.random(800), 0.15, [-0.1], 1),
        (lambda rng: rng.exponential(size=800), None, 0.3, [0], np.inf),
        (lambda rng: rng.random((1500, 3)), None, 0.2, [0, 1, 0.5], 1),
    ],
    ids=["uniform", "narrow", "wider draws", "one side", "three columns"],
)
def test_no_mass_lies_outside_a_bounded_prior(draw, prior, noise, seen, high):
    theta = draw(rng := np.random.default_rng(0))
    model = ConditionalEmbedding(theta, rng.normal(theta, noise))
    found = kernel_bayes(Embedding(prior(rng) if prior else theta, kernel=model.kernel_x), model, seen)
    spread, chosen = found.density().sample(20_000, 0), found.sample(100)
    assert ((spread < 0) | (spread > high)).any(axis=1).mean() < 0.004
    assert chosen.min() >= 0 and chosen.max() <= high
    centre = seen[0] - noise**2 * (high > 1)  # an exponential prior shifts the normal likelihood
    true = truncnorm(-centre / noise, (high - centre) / noise, centre, noise)
    assert abs(spread[:, 0].mean() - true.mean()) < 0.75 * true.std()
    assert spread[:, 0].std() == pytest.approx(true.std(), rel=0.35)


def test_a_density_keeps_its_height_at_a_bound_and_its_tails_without_one():
    rng, grid = np.random.default_rng(0), np.linspace(-5, 5, 4001)
    half = Embedding(abs(rng.normal(size=3000)), kernel=kwnb.RBF(1)).density()
    assert total_variation(half.pdf(grid), 2 * norm.pdf(grid) * (grid > 0), grid) < 0.06
    whole = Embedding(rng.normal(size=300), kernel=kwnb.RBF(1)).density()
    assert_allclose(whole.logpdf([-4, 4]), norm.logpdf(4), atol=2)


@pytest.mark.parametrize(
    ("mean", "seen"),
    [
        (lambda t: t * [1, 1], [0.5, -0.5]),
        (lambda t: np.hstack([t, t**2]), [0, 1.5]),
        (lambda t: t * np.ones(6), [0.5, 0.5, 0.5, 0.5, 0.5, -0.5]),
    ],
)
def test_values_that_do_not_go_together_are_reported(mean, seen):
    prior, model = fitted(*noisy(mean, 0.1, n=800).draw(np.random.default_rng(0)))
    with pytest.warns(AccuracyWarning, match="their combination"):
        kernel_bayes(prior, model, seen)


@pytest.mark.parametrize(
    "change",
    [
        lambda y: y[::-1],
        lambda y: y + 0.2 * np.sin(3 * TIMES),
        lambda y: y + (np.arange(150) == 9),
        lambda y: y + 0.2 * (-1) ** np.arange(150),
    ],
    ids=["reversed", "wavy", "spike", "noisy"],
)
def test_a_series_of_the_wrong_shape_is_reported(series, change):
    seen = change(np.random.default_rng(1).normal(2 * np.exp(-1.5 * TIMES), 0.1))
    assert "lies outside" in first_warning(*series, seen)


@pytest.mark.parametrize("name", ["5 unequal clusters", "a noise level alone, 150 values", "θ² plus noise"])
def test_honest_observations_are_not_reported(name):
    rng, problem = np.random.default_rng(0), PROBLEMS[name]
    simulations = simulations_of(ConditionalEmbedding(*problem.draw(rng)))
    assert (simulations.misfits(problem.draw(rng, 3000)[1]) > 1).mean() < 0.005


def test_a_prior_far_narrower_than_the_draws_is_resolved():
    rng = np.random.default_rng(0)
    theta = rng.uniform(-10, 10, 5000)
    model = ConditionalEmbedding(theta, rng.normal(theta))
    found = kernel_bayes(Embedding(rng.normal(2, 0.2, 2000), kernel=model.kernel_x), model, 3)
    assert found.mean[0] == pytest.approx(53 / 26, abs=0.05)
    assert found.cov[0, 0] == pytest.approx(1 / 26, rel=0.3)


def test_samples_and_gaussians_of_a_steep_conditional_have_its_spread():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 2000)
    found = ConditionalEmbedding(x, rng.normal(100 * x), kernel_y=kwnb.Linear()).given(1)
    assert found.to_gaussian().cov[0, 0] == pytest.approx(1, rel=0.3)
    found = ConditionalEmbedding(x, rng.normal(100 * x), kernel_y=kwnb.RBF(0.01)).given(1)
    assert found.sample(200).std() == pytest.approx(1, rel=0.3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::kwnb.AccuracyWarning")
def test_several_observations_give_a_mean_and_a_spread():
    """Observations beyond the mean's bounds all suggest the same mean, but not the same spread."""
    grid = np.stack(np.meshgrid(np.linspace(-3, 3, 121), np.linspace(0.5, 2.5, 81)), -1).reshape(-1, 2)
    rng, errors = np.random.default_rng(0), []
    for _ in range(3):
        theta = rng.uniform([-3, 0.5], [3, 2.5], (2000, 2))
        model = kwnb.ConditionalEmbedding(theta, rng.normal(*theta.T))
        for seen in rng.normal(rng.uniform(-2, 2, (5, 1)), rng.uniform(0.8, 2, (5, 1)), (5, 10)):
            likelihood = norm.pdf(seen[:, None], *grid.T).prod(axis=0)
            mean, cov = np.average(grid, 0, likelihood), np.cov(grid.T, aweights=likelihood, ddof=0)
            found = kwnb.kernel_bayes(kwnb.Embedding(theta, kernel=model.kernel_x), model, observations=seen)
            errors.append(abs(found.mean - mean) / np.sqrt(cov.diagonal()))
    assert np.median(errors) < 0.25


def posterior_of(theta, y, seen, prior=None, weights=None):
    model = ConditionalEmbedding(theta, y)
    prior = Embedding(theta if prior is None else prior, kernel=model.kernel_x, weights=weights)
    return kernel_bayes(prior, model, seen)


@pytest.mark.slow
def test_rare_evidence_is_not_dropped():
    rng = np.random.default_rng(0)
    rate, level = rng.uniform(size=20_000), rng.normal(size=10_000)
    assert posterior_of(rate, rng.random(20_000) < 0.02 * rate, 1).mean[0] == pytest.approx(2 / 3, abs=0.06)
    flagged = np.column_stack([rng.normal(level, 2), rng.random(10_000) < 0.2 * (level > 1.5)])
    expected = truncnorm.mean((1.5 - 0.2) / 0.8**0.5, np.inf, 0.2, 0.8**0.5)
    assert posterior_of(level, flagged, [1, 1]).mean[0] == pytest.approx(expected, abs=0.2)


def test_a_posterior_keeps_the_priors_gaps_point_masses_and_whole_numbers():
    rng = np.random.default_rng(0)
    apart, uniform = rng.normal(rng.choice([-5, 5], 1000), 0.5), rng.uniform(-7, 7, 2000)
    for theta in (apart, uniform):
        assert abs(posterior_of(theta, rng.normal(theta, 2), 0.5, apart).sample(200)).min() > 3
    spiked = np.where(rng.random(1000) < 0.4, 0, rng.normal(0, 2, 1000))
    found = posterior_of(spiked, rng.normal(spiked, 0.1), 0.05)
    spike, slab = 0.4 * norm.pdf(0.05, 0, 0.1), 0.6 * norm.pdf(0.05, 0, np.hypot(2, 0.1))
    assert found.weights[found.points.ravel() == 0].sum() == pytest.approx(spike / (spike + slab), abs=0.07)
    counts = rng.integers(1, 1001, 1000)
    assert not (posterior_of(counts, rng.binomial(counts, 0.3), 30).sample(50) % 1).any()


@pytest.mark.parametrize("n_values", [2, 5])
def test_a_value_that_the_prior_rules_out_gets_no_weight(n_values):
    rng = np.random.default_rng(0)
    theta, weights = rng.integers(n_values, size=2000), np.isin(np.arange(n_values), [0, n_values - 1]) / 2
    found = posterior_of(theta, rng.normal(theta), 1.0, np.arange(n_values), weights)
    masses, exact = np.bincount(theta, found.weights), weights * norm.pdf(np.arange(n_values), 1)
    assert not masses[1:-1].any() and np.allclose(masses, exact / exact.sum(), atol=0.1)
