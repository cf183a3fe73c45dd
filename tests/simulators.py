"""Models for the tests of embeddings: simulators with their exact answers, and words."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import norm, qmc

import kwnb

ANGLES = 2 * np.pi * np.arange(50) / 50


def circle(seed):
    """50 draws around each of 50 centres on the unit circle, with standard deviation 0.2."""
    centres = np.repeat([np.cos(ANGLES), np.sin(ANGLES)], 50, axis=1)
    return centres + 0.2 * np.random.default_rng(seed).normal(size=centres.shape)


def circle_density(x, grid):
    weights = norm.pdf(x, np.cos(ANGLES), 0.2)
    return norm.pdf(grid[:, None], np.sin(ANGLES), 0.2) @ weights / weights.sum()


def total_variation(density, truth, grid):
    """Mass that the grid misses counts as error."""
    return 1 - np.minimum(density, truth).sum() * (grid[1] - grid[0])


def circle_errors(seed, unit_x=1.0, unit_y=1.0):
    X, Y = circle(seed)
    model, grid = kwnb.ConditionalEmbedding(unit_x * X, unit_y * Y), np.linspace(-2.5, 2.5, 1001)
    found = {x: unit_y * model.given(unit_x * x).density().pdf(unit_y * grid) for x in (0, 0.6, 1)}
    return [total_variation(density, circle_density(x, grid), grid) for x, density in found.items()]


def normal_errors(seed, method, dimension=1, noise=2.5, draws=(0, 4), offset=0, units=1.0, steps=1):
    """Return the error of the posterior mean, in posterior SDs, and the relative error of that SD.

    The prior has SD 4, and is centred `offset` from the first observation. The 1,000 simulated
    parameters are normal, with the shift from that centre and the SD in `draws`. Columns are averaged.
    """
    rng = np.random.default_rng(seed)
    observations = rng.normal(25, noise, (steps, dimension))
    centre = observations[0] + offset
    theta = rng.normal(centre + draws[0], draws[1], (1000, dimension))
    likelihood = kwnb.ConditionalEmbedding(units * theta, units * rng.normal(theta, noise))
    points = theta if draws == (0, 4) else rng.normal(centre, 4, (1000, dimension))
    belief = kwnb.Embedding(units * points, kernel=likelihood.kernel_x)
    for observation in observations:
        belief = kwnb.kernel_bayes(belief, likelihood, units * observation, method=method)
    variance = 1 / (1 / 16 + steps / noise**2)
    mean = variance * (centre / 16 + observations.sum(axis=0) / noise**2)
    sd_ratios = np.sqrt(belief.cov.diagonal().clip(0) / variance) / units
    return abs(belief.mean / units - mean).mean() / np.sqrt(variance), abs(sd_ratios - 1).mean()


NORMAL_CASES = {
    "draws from the prior": {},
    "prior centred 3 from the observation": {"offset": 3},
    "draws shifted by 2, with SD 6": {"draws": (2, 6)},
    "2-D parameter": {"dimension": 2},
    "2-D, columns in units 10⁷ apart": {"dimension": 2, "units": np.array([1e-3, 1e4])},
    "2-D, draws shifted by 2, with SD 6": {"dimension": 2, "draws": (2, 6)},
    "three observations in turn": {"steps": 3},
    "mean of 100 observations": {"noise": 0.25},
}


def moment_errors(embedding, mean, variance):
    """For the first column: the error of the mean, in standard deviations, and the ratio of the variances."""
    return (embedding.mean[0] - mean) / np.sqrt(variance), embedding.cov[0, 0] / variance


def posterior(theta, y, *observation, **options):
    """Under the prior that the parameters were drawn from."""
    likelihood = kwnb.ConditionalEmbedding(theta, y, nan_policy="omit")
    return kwnb.kernel_bayes(
        kwnb.Embedding(theta, kernel=likelihood.kernel_x), likelihood, *observation, **options
    )


def log_normal_errors(seed, **options):
    rng = np.random.default_rng(seed)
    theta = rng.normal(0, 2, 2000)
    found = posterior(theta, np.exp(rng.normal(theta, 0.5)), 0.2, **options)
    return moment_errors(found, np.log(0.2) * 16 / 17, 4 / 17)


def poisson_errors(seed):
    """A log-uniform prior turns the count 3 into Gamma(3), of which a negligible part is cut off."""
    rng = np.random.default_rng(seed)
    rate = 10 ** rng.uniform(-1, 3, 2000)
    return moment_errors(posterior(rate, rng.poisson(rate), 3), 3, 3)


def noise_column_errors(seed, **options):
    rng = np.random.default_rng(seed)
    theta = rng.normal(0, 4, 2000)
    y = np.column_stack([rng.normal(theta), rng.normal(size=(2000, 4))])
    return moment_errors(posterior(theta, y, [2, 0, 0, 0, 0], **options), 32 / 17, 16 / 17)


def steep_errors(seed, **options):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-3, 3, (1000, 2))
    return moment_errors(
        kwnb.ConditionalEmbedding(X, rng.normal(10 * X[:, 0]), **options).given([2, 0]), 20, 1
    )


def failure_errors(seed, observations=(0,), **options):
    rng, m = np.random.default_rng(seed), len(observations)
    theta = rng.normal(size=2000)
    y = rng.normal(theta)
    found = posterior(theta, np.where(y > 0.5, np.nan, y), observations=observations, **options)
    return moment_errors(found, sum(observations) / (m + 1), 1 / (m + 1))


def repeated_errors(seed, m, n=2000):
    """m observations with unit noise, under the prior N(0, 2²)."""
    rng, variance = np.random.default_rng(seed), 1 / (m + 0.25)
    theta, observations = rng.normal(0, 2, n), rng.normal(1, 1, m)
    found = posterior(theta, rng.normal(theta), observations=observations)
    return moment_errors(found, variance * observations.sum(), variance)


HARD_CASES = {
    "θ ~ N(0, 2²), y = exp(θ + z/2); y = 0.2": log_normal_errors,
    "θ log-uniform on [0.1, 1000], y ~ Poisson(θ); y = 3": poisson_errors,
    "θ ~ N(0, 4²), y = θ + z beside four columns of noise; y = (2, 0, 0, 0, 0)": noise_column_errors,
    "θ ~ N(0, 1), y = θ + z, or NaN above 0.5; y = 0": failure_errors,
    "x uniform on [−3, 3]², y = 10x₀ + z, 1,000 pairs; `given([2, 0])`": steep_errors,
    "θ ~ N(0, 2²), y = θ + z; 3 `observations`": partial(repeated_errors, m=3),
    "the same, 10 `observations`": partial(repeated_errors, m=10),
    "the same, 30 `observations`": partial(repeated_errors, m=30),
    "the same, 30 `observations` and 20,000 draws": partial(repeated_errors, m=30, n=20_000),
}


class Problem(NamedTuple):
    """A simulator with a known likelihood. Its prior is uniform on a box, or else standard normal."""

    simulate: Callable  # (rng, parameters of shape (n, p)) to observations of shape (n, q)
    log_likelihood: Callable  # (one observation, parameters) to shape (n,)
    box: tuple | None = None
    n: int = 1000

    def from_uniform(self, u):
        return norm.ppf(u) if self.box is None else np.add(self.box[0], np.subtract(*self.box[::-1]) * u)

    def draw(self, rng, n=None):
        theta = self.from_uniform(rng.random((n or self.n, len(self.box[0]) if self.box else 1)))
        return theta, self.simulate(rng, theta)

    def exact(self, seen):
        """The posterior as weighted points, by importance sampling that closes in on it."""
        p = len(self.box[0]) if self.box else 1
        u = qmc.Sobol(p, seed=0).random(2 ** (11 if p == 1 else 13 if len(seen) > 2 else 17))
        points = self.from_uniform(u)
        logs = self.log_likelihood(seen, points)
        for _ in range(8):
            if p == 1 or (weights := softmax(logs)) @ weights < 1 / 200:
                break
            while (weights := softmax(logs)) @ weights > 1 / 30:
                logs = logs / 2
            root = 1.5 * np.linalg.cholesky(np.cov(points.T, aweights=weights))
            moved = weights @ points + norm.ppf(u) @ root.T
            inside = ((moved > self.box[0]) & (moved < self.box[1])).all(axis=1)
            points = moved[inside]
            logs = self.log_likelihood(seen, points) + (norm.ppf(u[inside]) ** 2).sum(axis=1) / 2
        return points, softmax(logs)


def noisy(mean, sd, box=None, n=1000):
    """Independent normal noise around `mean(θ)`. `sd` is a number, or a function of θ too."""
    noise = sd if callable(sd) else lambda theta: sd

    def log_likelihood(seen, theta):
        return (-(((seen - mean(theta)) / noise(theta)) ** 2) / 2 - np.log(noise(theta))).sum(axis=1)

    return Problem(lambda rng, theta: rng.normal(mean(theta), noise(theta)), log_likelihood, box, n)


def clustered(offsets, shares, slopes=1, sd=0.3):
    """Each run takes one of the offsets, plus its slope times θ. `shares` may be a function of θ."""
    offsets, slopes = np.reshape(offsets, (len(offsets), -1)), np.broadcast_to(slopes, len(offsets))
    chances = shares if callable(shares) else lambda theta: np.tile(shares, (len(theta), 1))

    def simulate(rng, theta):
        k = (rng.random((len(theta), 1)) > chances(theta).cumsum(axis=1)[:, :-1]).sum(axis=1)
        return rng.normal(offsets[k] + slopes[k, None] * theta, sd)

    def log_likelihood(seen, theta):
        each = [
            norm.logpdf(seen, offset + slope * theta, sd).sum(axis=1)
            for offset, slope in zip(offsets, slopes)
        ]
        return logsumexp(np.transpose(each), b=chances(theta), axis=1)

    return Problem(simulate, log_likelihood)


def decay(length):
    return lambda theta: 2 * np.exp(-theta[:, :1] * np.linspace(0, 4, length))


def simulate_autoregression(rng, theta):
    y = theta[:, 1:] * rng.normal(size=(len(theta), 100))
    for t in range(1, 100):
        y[:, t] += theta[:, 0] * y[:, t - 1]
    return y


def autoregression_log_likelihood(seen, theta):
    return norm.logpdf(seen, theta[:, :1] * np.r_[0, seen[:-1]], theta[:, 1:]).sum(axis=1)


def moon_centres(theta):
    return np.column_stack([-abs(theta.sum(axis=1)), theta[:, 1] - theta[:, 0]]) / np.sqrt(2)


def simulate_moons(rng, theta):
    angle, radius = rng.uniform(-np.pi / 2, np.pi / 2, len(theta)), rng.normal(0.1, 0.01, len(theta))
    return moon_centres(theta) + np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def moons_log_likelihood(seen, theta):
    offsets = seen - moon_centres(theta)
    radius = np.hypot(*offsets.T)
    return np.where(offsets[:, 0] > 0, norm.logpdf(radius, 0.1, 0.01) - np.log(radius), -np.inf)


PROBLEMS = {
    "2 clusters": clustered([0, 100], [0.5, 0.5]),
    "5 unequal clusters": clustered([0, 30, 100, 1e4, 1e6], [0.4, 0.3, 0.15, 0.1, 0.05]),
    "3 clusters that touch": clustered([0, 7, 14], [0.3, 0.4, 0.3]),
    "2 clusters, chosen by θ": clustered([0, 100], lambda t: np.hstack([norm.cdf(2 * t), norm.sf(2 * t)])),
    "3 clusters in 3 columns, each with its slope": clustered(
        [[0, 0, 0], [50, -50, 0], [0, 80, 80]], [0.3, 0.3, 0.4], [1, -1, 2]
    ),
    "2 clusters of 50 values": clustered([np.zeros(50), np.full(50, 100)], [0.5, 0.5], sd=1),
    **{f"a decay of {q:,} values": noisy(decay(q), 0.1, ([0.2], [3])) for q in (20, 150, 1000)},
    "a decay's rate, height and floor, 150 values": noisy(
        lambda t: t[:, 1:2] * decay(150)(t) + t[:, 2:], 0.1, ([0.2, 0.5, -1], [3, 1.5, 1])
    ),
    "a decay's rate and noise level, 150 values": noisy(
        decay(150), lambda t: t[:, 1:], ([0.2, 0.05], [3, 0.5])
    ),
    "a noise level alone, 150 values": noisy(lambda t: np.zeros((len(t), 150)), lambda t: t, ([0.2], [2])),
    "a wave's frequency and height, 100 values": noisy(
        lambda t: t[:, 1:] * np.sin(t[:, :1] * np.linspace(0, 4, 100)), 0.5, ([1, 0.5], [6, 2])
    ),
    "an autoregression's memory and noise, 100 values": Problem(
        simulate_autoregression, autoregression_log_likelihood, ([-0.9, 0.5], [0.9, 2])
    ),
    "θ² plus noise": noisy(np.square, 0.5, ([-3], [3])),
    "θ² times a wave, 100 values": noisy(lambda t: t**2 * np.sin(np.linspace(0, 4, 100)), 2, ([-3], [3])),
    "two moons, 2,000 draws": Problem(simulate_moons, moons_log_likelihood, ([-1, -1], [1, 1]), 2000),
    "θ in [0, 1], with noise of 0.15": noisy(lambda t: t, 0.15, ([0], [1])),
}


def by_kernel_bayes(theta, y):
    """Return the function from an observation to its posterior's points, weights and standard deviations."""
    likelihood = kwnb.ConditionalEmbedding(theta, y)
    prior = kwnb.Embedding(theta, kernel=likelihood.kernel_x)

    def infer(seen):
        found = kwnb.kernel_bayes(prior, likelihood, seen)
        return found.points, found.weights, np.sqrt(found.cov.diagonal())

    return infer


def distance_between_cdfs(a, a_weights, b, b_weights):
    order = np.argsort(np.r_[a, b])
    return abs(np.r_[a_weights, -b_weights][order].cumsum()).max()


def problem_errors(problem, seed, methods=(by_kernel_bayes,), n_observations=5):
    """For each method, observation and parameter: the mean's error in true SDs, the ratio of the SDs, and
    the largest gap between the distribution functions. The observations are drawn from the prior."""
    rng = np.random.default_rng(seed)
    pairs, observations = problem.draw(rng), problem.draw(rng, n_observations)[1]
    fitted, errors = [method(*pairs) for method in methods], []
    for seen in observations:
        grid, true = problem.exact(seen)
        true_sd = np.sqrt(true @ (grid - true @ grid) ** 2)
        for points, weights, sd in (infer(seen) for infer in fitted):
            gaps = [distance_between_cdfs(a, weights, b, true) for a, b in zip(points.T, grid.T)]
            errors.append([abs(weights @ points - true @ grid) / true_sd, sd / true_sd, gaps])
    return np.reshape(errors, (n_observations, len(methods), 3, -1)).transpose(1, 2, 0, 3)


class SharedLetters(kwnb.Kernel):
    """How many distinct letters two words share."""

    def __call__(self, X, Y=None):
        return np.array([[len(set(x) & set(y)) for y in (X if Y is None else Y)] for x in X], float)

    def diag(self, X):
        return np.array([len(set(x)) for x in X], float)
