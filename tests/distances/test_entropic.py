import numpy as np
import ot
import pytest
from oracles import entropic_on_grid, equation_22, equation_26, moments, quadratic_features
from samples import REFERENCE, REFERENCE_KERNELS, random_gaussian, random_mixture
from scipy.special import rel_entr

from kwnb import RBF, Gaussian, Linear, Polynomial, mmd, sinkhorn_divergence, transport

SMALL = REFERENCE["small"]
EPSILONS = 10.0 ** np.arange(-12, 13, 2)


@pytest.mark.parametrize("epsilon", ["0.01", "0.5", "10"])
@pytest.mark.parametrize("name", REFERENCE_KERNELS)
def test_reference_values(name, epsilon):
    a, b = (Gaussian.from_samples(SMALL[Z], kernel=REFERENCE_KERNELS[name], tol=0) for Z in "XY")
    expected = [SMALL["kernels"][name][key][epsilon] for key in ("entropic", "sinkhorn_divergence")]
    found = [
        transport(a, b, epsilon=float(epsilon)).squared,
        sinkhorn_divergence(a, b, epsilon=float(epsilon)),
    ]
    assert found == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("epsilon", [0.2, 0.5, 5])
def test_a_grid_sinkhorn(epsilon):
    found = transport(Gaussian(0, 1), Gaussian(1, 0.25), epsilon=epsilon).squared
    assert found == pytest.approx(entropic_on_grid(0, 1, 1, 0.25, epsilon), abs=1e-6)


@pytest.mark.parametrize("epsilon", [0.05, 1, 30])
@pytest.mark.parametrize("dimension", [2, 4])
def test_equations_22_and_26(dimension, epsilon):
    a, b = (random_gaussian(np.random.default_rng(seed), dimension) for seed in (0, 1))
    for formula in (equation_22, equation_26):
        expected = formula(a.mean, a.cov, b.mean, b.cov, epsilon)
        assert transport(a, b, epsilon=epsilon).squared == pytest.approx(expected, abs=1e-10)


def test_feature_space_agrees_with_explicit_features():
    X, Y = np.random.default_rng(0).normal(size=(2, 200, 2))
    a, b = (Gaussian.from_samples(Z, kernel=Polynomial(2, 1, 1)) for Z in (X, Y))
    expected = equation_22(*moments(quadratic_features(X)), *moments(quadratic_features(Y)), 0.7)
    assert transport(a, b, epsilon=0.7).squared == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("kernel, dimension", [(RBF(1), 2), (Linear(), 2), (Linear(), 4)])
def test_from_w2_to_mmd_over_24_orders_of_magnitude(kernel, dimension):
    rng = np.random.default_rng(0)
    a, b = (random_mixture(rng, kernel, 300, dimension, size=1) for _ in "ab")
    costs = [transport(a, b, epsilon=epsilon).squared for epsilon in EPSILONS]
    divergences = [sinkhorn_divergence(a, b, epsilon=epsilon) for epsilon in EPSILONS]
    assert (np.diff(costs) > -1e-12).all() and (np.diff(divergences) < 1e-6).all()
    assert [costs[0], divergences[0]] == pytest.approx([transport(a, b).squared] * 2, abs=1e-6)
    assert divergences[-1] == pytest.approx(mmd(a, b) ** 2, abs=1e-9)


@pytest.mark.parametrize("epsilon", [0.01, 1])
def test_the_bounds_hold_with_regularisation(epsilon):
    options = {"epsilon": epsilon, "plan_epsilon": epsilon}
    rough, exact = (
        transport(
            *(random_mixture(np.random.default_rng(s), RBF(1), 400, tol=tol) for s in (0, 1)), **options
        )
        for tol in (1e-2, 0)
    )
    assert rough.bounds[0] <= exact.distance <= rough.bounds[1]


@pytest.mark.parametrize("plan_epsilon", [0.05, 1, 100])
def test_the_blurred_plan_agrees_with_pot(plan_epsilon):
    rng = np.random.default_rng(0)
    a, b = random_mixture(rng, Linear(), size=4), random_mixture(rng, Linear(), size=6)
    result = transport(a, b, plan_epsilon=plan_epsilon)
    plan = ot.sinkhorn(
        a.weights, b.weights, result.cost, plan_epsilon, "sinkhorn_log", 100_000, stopThr=1e-13
    )
    np.testing.assert_allclose(result.plan, plan, atol=1e-10)
    penalty = plan_epsilon * rel_entr(plan, np.outer(a.weights, b.weights)).sum()
    assert result.squared == pytest.approx(np.vdot(plan, result.cost) + penalty, abs=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_the_blurred_plan_converges_for_any_epsilon(seed):
    rng = np.random.default_rng(seed)
    a, b = (random_mixture(rng, Linear(), 600, size=3 + 3 * seed) for _ in "ab")
    if seed % 2:  # equal weights make the exact plan degenerate
        a, b = (m.with_weights(np.ones(len(m.names))) for m in (a, b))
    results = [transport(a, b, plan_epsilon=epsilon) for epsilon in EPSILONS]
    for result in results:
        np.testing.assert_allclose(
            [result.plan.sum(1), result.plan.sum(0)], [a.weights, b.weights], atol=1e-9
        )
    assert results[0].squared == pytest.approx(transport(a, b).squared, abs=1e-9)
    assert results[-1].squared == pytest.approx(a.weights @ results[0].cost @ b.weights, abs=1e-9)


@pytest.mark.parametrize("name", ["epsilon", "plan_epsilon"])
@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "1"])
def test_bad_epsilon(name, value):
    with pytest.raises((ValueError, TypeError), match=f"^{name} must be"):
        transport(Gaussian(0, 1), Gaussian(1, 1), **{name: value})
