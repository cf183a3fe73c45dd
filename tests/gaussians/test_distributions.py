import numpy as np
import pytest
from oracles import gaussian_squared, moments, rbf
from samples import clustered, random_gaussian
from scipy.stats import multivariate_normal
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

from kwnb import RBF, AccuracyWarning, Gaussian, Laplace, Linear, Mixture, distance, transport


def test_densities_and_sampling():
    rng = np.random.default_rng(0)
    mixture, X = Mixture([1, 3], [random_gaussian(rng, 3) for _ in "ab"]), rng.normal(size=(20, 3))
    expected = sum(
        w * multivariate_normal(g.mean, g.cov).pdf(X) for w, g in zip([0.25, 0.75], mixture.components)
    )
    np.testing.assert_allclose(mixture.pdf(X), expected)
    assert np.isfinite(mixture.logpdf(X + 1e3)).all()
    mean, cov = moments(mixture.sample(200_000, random_state=0))
    np.testing.assert_allclose(mean, mixture.mean, atol=0.02)
    np.testing.assert_allclose(cov, mixture.cov, atol=0.03)
    np.testing.assert_array_equal(mixture.sample(5, 1), mixture.sample(5, 1))


def test_what_has_no_density_says_why():
    with pytest.raises(ValueError, match="singular"):
        Gaussian([0, 0], np.ones((2, 2))).pdf([0, 0])
    with pytest.raises(ValueError, match="only in input space"):
        Gaussian.from_samples([0, 1], kernel=RBF(1)).pdf([0])


@pytest.mark.parametrize("model", [GaussianMixture, BayesianGaussianMixture])
@pytest.mark.parametrize("kind", ["full", "diag", "tied", "spherical"])
def test_scikit_learn_mixtures(model, kind):
    X, _ = clustered(np.random.default_rng(0), 300, 3)
    fitted = model(n_components=3, covariance_type=kind, max_iter=1000, random_state=0).fit(X)
    covs = fitted.covariances_
    full = {
        "full": lambda k: covs[k],
        "diag": lambda k: np.diag(covs[k]),
        "tied": lambda k: covs,
        "spherical": lambda k: covs[k] * np.eye(3),
    }
    expected = sum(
        fitted.weights_[k] * multivariate_normal(fitted.means_[k], full[kind](k)).pdf(X) for k in range(3)
    )
    np.testing.assert_allclose(Mixture.from_sklearn(fitted).pdf(X), expected)


def test_responsibilities_weight_the_points():
    rng = np.random.default_rng(0)
    X, soft, weights = rng.normal(size=(80, 2)), rng.dirichlet([1, 2], 80), rng.uniform(size=80)
    mixture = Mixture.from_samples(X, soft, kernel=Linear(), sample_weight=weights)
    np.testing.assert_allclose(mixture.weights, weights @ soft / weights.sum())
    np.testing.assert_allclose(
        mixture.components[1].cov, np.cov(X.T, aweights=weights * soft[:, 1], bias=True)
    )


def test_mean_and_variance_functions_pool_the_components():
    rng = np.random.default_rng(0)
    (X, labels), grid = clustered(rng, 500), rng.normal(size=(30, 2))
    mixture, similarity = Mixture.from_samples(X, labels, kernel=RBF(1)), rbf(1)(X, grid)
    np.testing.assert_allclose(mixture.mean_function(grid), similarity.mean(0), atol=1e-5)
    np.testing.assert_allclose(mixture.variance_function(grid), similarity.var(0), atol=1e-5)


def test_stopping_at_max_rank_warns_and_keeps_the_bound():
    X, Y = np.random.default_rng(0).normal(size=(2, 400, 4))
    with pytest.warns(AccuracyWarning, match="max_rank=50, with error"):
        a, b = (Gaussian.from_samples(Z, kernel=RBF(0.5), max_rank=50) for Z in (X, Y))
    low, high = transport(a, b).bounds
    assert a.rank <= 50 and low <= np.sqrt(gaussian_squared(rbf(0.5), X, Y)) <= high
    assert Gaussian.from_samples(X, kernel=Laplace(0.5), max_rank=200).error == 0


@pytest.mark.parametrize("kernel", [RBF(1), Linear()], ids=repr)
@pytest.mark.parametrize("tol", [None, 0])
def test_a_summary_neither_changes_nor_follows_its_input(kernel, tol):
    X, labels = clustered(np.random.default_rng(0))
    original = X.copy()
    summary = Mixture.from_samples(X, labels, kernel=kernel, tol=tol)
    np.testing.assert_array_equal(X, original)
    X[:] = 0
    assert distance(summary, Mixture.from_samples(original, labels, kernel=kernel, tol=tol)) < 1e-6
