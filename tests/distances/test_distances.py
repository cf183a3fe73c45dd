import pickle

import joblib
import numpy as np
import ot
import pytest
from oracles import (
    bures_squared,
    equation_13,
    gaussian_squared,
    mixture_squared,
    moments,
    moons_and_circles,
    quadratic_features,
    rbf,
)
from ot.gmm import dist_bures_squared, gmm_ot_loss, gmm_ot_plan
from samples import REFERENCE, REFERENCE_KERNELS, clustered, parameters, random_gaussian, random_mixture
from scipy.optimize import linprog
from sklearn.datasets import load_digits, make_circles, make_moons

from kwnb import RBF, Gaussian, Laplace, Linear, Matern, Mixture, Polynomial, distance, mmd, transport
from kwnb.distances import exact_plan, optimal_costs

SMALL = REFERENCE["small"]
KERNELS = [RBF(0.7), Laplace(0.5), Matern(2.5, 1), Polynomial(2, 0.5, 1), Linear()]


@pytest.mark.parametrize("name", REFERENCE_KERNELS)
def test_reference_values(name):
    options, expected = {"kernel": REFERENCE_KERNELS[name], "tol": 0}, SMALL["kernels"][name]
    a, b = (Mixture.from_samples(SMALL[Z], SMALL[f"labels_{Z.lower()}"], **options) for Z in "XY")
    whole = [Gaussian.from_samples(SMALL[Z], **options) for Z in "XY"]
    assert transport(*whole).squared == pytest.approx(expected["gaussian_squared"], abs=1e-10)
    assert transport(a, b).squared == pytest.approx(expected["mixture_squared"], abs=1e-10)
    assert [mmd(a, b) ** 2, mmd(*whole) ** 2] == pytest.approx([expected["mmd_squared"]] * 2, abs=1e-10)
    np.testing.assert_allclose(transport(a, b).cost, expected["mixture_cost"], rtol=0, atol=1e-10)


def test_equation_13_as_printed():
    X, _, Y, _ = moons_and_circles(40)
    result = transport(*(Gaussian.from_samples(Z, kernel=RBF(10), tol=0) for Z in (X, Y)))
    assert result.squared == pytest.approx(equation_13(rbf(10), X, Y), abs=1e-7)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("gamma", [1, 10])
def test_the_default_is_within_a_millionth_at_the_papers_size(gamma, seed):
    data = [
        make_moons(1000, noise=0.08, random_state=seed),
        make_circles(1000, noise=0.08, factor=0.5, random_state=seed + 1),
    ]
    default, exact = (
        transport(*(Mixture.from_samples(*d, kernel=RBF(gamma), tol=tol) for d in data)) for tol in (None, 0)
    )
    assert default.a.components[0].rank < 300
    assert default.squared == pytest.approx(exact.squared, abs=1e-6)


@pytest.mark.parametrize("dimension, size", [(1, 4), (2, 30), (3, 5), (12, 25)])
def test_input_space_agrees_with_pot(dimension, size):
    rng = np.random.default_rng(dimension)
    a, b = (
        Mixture(rng.uniform(size=k), [random_gaussian(rng, dimension) for _ in range(k)])
        for k in (size, size + 1)
    )
    arguments = [x for pair in zip(parameters(a), parameters(b)) for x in pair]
    result = transport(a, b)
    assert result.squared == pytest.approx(gmm_ot_loss(*arguments), rel=1e-10)
    np.testing.assert_allclose(result.cost, dist_bures_squared(*arguments[:4]), rtol=1e-9)
    np.testing.assert_allclose(result.plan, gmm_ot_plan(*arguments), atol=1e-12)


def test_polynomial_agrees_with_explicit_features():
    X, Y = (clustered(np.random.default_rng(seed), 3000, 3)[0] for seed in (0, 1))
    a, b = (Gaussian.from_samples(Z, kernel=Polynomial(2, 0.5, 2)) for Z in (X, Y))
    expected = bures_squared(*moments(quadratic_features(X, 0.5, 2)), *moments(quadratic_features(Y, 0.5, 2)))
    assert a.rank <= 10 and transport(a, b).squared == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_it_is_a_metric_above_the_pooled_distance_and_mmd(kernel, seed):
    rng = np.random.default_rng(seed)
    data = [clustered(rng, n, 1 + seed % 3, size) for n, size in ((150, 2), (90, 3), (200, 4))]
    a, b, c = (Mixture.from_samples(*d, kernel=kernel) for d in data)
    pooled = distance(*(Gaussian.from_samples(X, kernel=kernel) for X, _ in data[:2]))
    assert distance(a, b) == pytest.approx(distance(b, a), abs=1e-9)
    assert distance(a, c) <= distance(a, b) + distance(b, c)
    assert 0 < mmd(a, b) <= pooled <= distance(a, b)


@pytest.mark.slow
@pytest.mark.parametrize("tol", [None, 1e-10, 1e-4, 1e-2, 0.5])
@pytest.mark.parametrize("seed", range(8))
def test_the_exact_distance_is_inside_the_bounds(seed, tol):
    rng = np.random.default_rng(seed)
    gamma, (X, labels_x) = 10 ** rng.uniform(-2, 0.5), clustered(rng, 400, 1 + seed % 4)
    Y, labels_y = (
        clustered(rng, 300, 1 + seed % 4) if seed % 2 else (X + 1e-3 * rng.normal(size=X.shape), labels_x)
    )
    a, b = (Mixture.from_samples(*d, kernel=RBF(gamma), tol=tol) for d in ((X, labels_x), (Y, labels_y)))
    low, high = transport(a, b).bounds
    assert low <= np.sqrt(mixture_squared(rbf(gamma), X, labels_x, Y, labels_y)) <= high
    assert distance(a, Mixture.from_samples(X, labels_x, kernel=RBF(gamma), tol=0)) <= a.error + 1e-6
    for name, component in zip(
        a.names, a.components
    ):  # tol is a fraction of the variance, not of k(x, x) = 1
        variance = 1 - rbf(gamma)(X[labels_x == name], X[labels_x == name]).mean()
        assert component.error**2 <= max((tol or 1e-8) * variance, 1e-12)


def test_streamed_compression_keeps_its_bound():
    rng = np.random.default_rng(0)
    X, Y = rng.standard_t(5, size=(40_000, 2)), rng.normal(size=(40_000, 2))
    cubic, features = Polynomial(2, 1, 1), [quadratic_features(Z) for Z in (X, Y)]
    low, high = transport(*(Gaussian.from_samples(Z, kernel=cubic) for Z in (X, Y))).bounds
    assert low <= np.sqrt(bures_squared(*moments(features[0]), *moments(features[1]))) <= high < low + 1e-3
    streamed, few = Gaussian.from_samples(X, kernel=RBF(0.5)), Y[:20]
    cross = rbf(0.5)(X, few)
    assert 0 < streamed.error < 1e-2
    np.testing.assert_allclose(streamed.mean_function(few), cross.mean(0), atol=1e-3)
    np.testing.assert_allclose(streamed.variance_function(few), cross.var(0), atol=1e-3)


@pytest.mark.slow
def test_points_are_kept_where_compression_saves_nothing():
    images, digits = load_digits(return_X_y=True)
    X, Y, kernel = images[digits < 5], images[digits >= 5], RBF.from_data(images)
    result = transport(Gaussian.from_samples(X, kernel=kernel), Gaussian.from_samples(Y, kernel=kernel))
    assert result.a.error == 0
    assert result.squared == pytest.approx(gaussian_squared(rbf(kernel.gamma), X, Y), abs=1e-6)


@pytest.mark.parametrize("kernel", [RBF(0.5), Linear()], ids=repr)
def test_skipping_unused_costs_leaves_the_optimum(kernel):
    rng = np.random.default_rng(0)
    for _ in range(4):
        a, b = (
            random_mixture(rng, kernel, 1200, 12, 14)
            if kernel == Linear()
            else random_mixture(rng, kernel, 900, 3, 9)
            for _ in "ab"
        )
        result = transport(a, b)
        every = np.array([[transport(x, y).squared for y in b.components] for x in a.components])
        assert result.squared == pytest.approx(ot.emd2(a.weights.copy(), b.weights.copy(), every), abs=1e-10)
        np.testing.assert_allclose(result.cost, every, atol=1e-10)


def test_one_far_component_does_not_spoil_the_plan():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 8))
    a, b = (Mixture(np.ones(9), [Gaussian(m, 1) for m in [*means, 1e8]]) for means in (x, y))
    assert transport(a, b).squared == pytest.approx(((np.sort(x) - np.sort(y)) ** 2).sum() / 9, rel=1e-9)


def test_reweighting_equals_starting_afresh():
    rng = np.random.default_rng(0)
    a, b = random_mixture(rng, RBF(1), 400), random_mixture(rng, RBF(1), 400)
    rows, columns = rng.dirichlet([1] * 3, 3), [*rng.dirichlet([1] * 3, 2), {2: 1, 1: 0, 0: 3}]
    fresh = [[transport(a.with_weights(p), b.with_weights(q)).squared for q in columns] for p in rows]
    np.testing.assert_allclose(transport(a, b).weight_table(rows, columns), fresh, atol=1e-12)
    assert transport(a, b).with_weights(rows[1], columns[2]).squared == pytest.approx(fresh[1][2], abs=1e-12)


def test_a_result_is_frozen_picklable_and_named():
    a = Mixture([0.3, 0.7], [Gaussian(0, 1), Gaussian(5, 1)], ["<b>T</b>", "$1 or $2"])
    result = pickle.loads(pickle.dumps(transport(a, Mixture([1, 1], [Gaussian(6, 1), Gaussian(0, 4)], "xy"))))
    table = result.to_frame()
    assert table[["source", "target"]].values.tolist() == [
        ["<b>T</b>", "y"],
        ["$1 or $2", "x"],
        ["$1 or $2", "y"],
    ]
    assert table["contribution"].tolist() == pytest.approx(
        [0.3, 0.5, 0.2 * 26]
    ) and result.squared == pytest.approx(6)
    assert "&lt;b&gt;T" in result._repr_html_() and "<b>T" not in a._repr_html_() and len(repr(result)) < 100
    ax = result.plot()
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["<b>T</b>", r"\$1 or \$2"]
    for array in (result.plan, result.cost, a.weights, a.components[0].mean):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    with pytest.raises(AttributeError):
        result.squared = 0


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("epsilon", [0, 0.05])
def test_costs_that_are_only_bounded_do_not_change_the_plan(seed, epsilon):
    """Large components are compressed, small ones are not, and most costs are never computed."""
    rng = np.random.default_rng(seed)
    sizes, centres = [1100, 1100, 1100, 1100, 200, 15], rng.normal(size=(6, 3))
    a, b = (
        Mixture(
            rng.dirichlet([2] * 6),
            [
                Gaussian.from_samples(rng.normal(centre, 0.6, (n, 3)), kernel=RBF(0.7))
                for centre, n in zip(centres, sizes)
            ],
        )
        for _ in "ab"
    )
    result = transport(a, b, epsilon=epsilon)
    table = result._costs
    assert not table.exact.all()
    assert (table.pairs.lower_bounds() <= result.cost + 1e-12).all()
    assert result.squared == pytest.approx(
        ot.emd2(a.weights.copy(), b.weights.copy(), result.cost.copy()), rel=1e-12
    )


@pytest.mark.parametrize("kernel", [RBF(0.03), Linear()], ids=repr)
def test_a_result_works_where_its_arrays_are_read_only(kernel, tmp_path):
    """joblib hands large arrays to its workers in this way."""
    a, b = (random_mixture(np.random.default_rng(seed), kernel, 1200, 12, 14) for seed in (0, 1))
    result = transport(a, b)
    joblib.dump(result, tmp_path / "result")
    mapped = joblib.load(tmp_path / "result", mmap_mode="r")
    assert not mapped._costs.exact.all() and not mapped.a._weights.flags.writeable
    for ask in (
        lambda r: r.with_weights(np.arange(14)).bounds,
        lambda r: r.cost,
        lambda r: transport(r.interpolate(0.5), r.b, plan_epsilon=1).squared,
    ):
        np.testing.assert_allclose(ask(mapped), ask(result), rtol=1e-9)


def margins_of(k, m):
    """The matrix that takes a flattened k × m plan to its row sums and column sums."""
    return np.vstack([np.kron(np.eye(k), np.ones(m)), np.tile(np.eye(m), k)])


@pytest.mark.parametrize("shape", [(2, 2), (2, 7), (7, 2), (5, 6)])
def test_plans_agree_with_a_linear_program(shape):
    """Whole-number weights and costs bring ties, and weights of 0."""
    rng = np.random.default_rng(0)
    margins = margins_of(*shape)
    for _ in range(60):
        p, q = (rng.multinomial(12, rng.dirichlet(np.ones(size))) / 12 for size in shape)
        cost = rng.integers(6, size=shape).astype(float)
        plan, reduced = exact_plan(p, q, cost)
        assert np.vdot(plan, cost) == pytest.approx(linprog(cost.ravel(), A_eq=margins, b_eq=[*p, *q]).fun)
        np.testing.assert_allclose(margins @ plan.ravel(), [*p, *q], atol=1e-15)
        potentials = cost - reduced  # a term for each row plus one for each column
        np.testing.assert_allclose(np.diff(np.diff(potentials).T), 0, atol=1e-12)
        assert plan.min() >= 0 and reduced.min() > -1e-12 and abs(reduced[plan > 0]).max() < 1e-12


@pytest.mark.parametrize("shape", [(1, 4), (2, 2), (3, 7), (6, 6), (25, 20)])
@pytest.mark.parametrize("n", [5, 1000], ids=["empty populations and ties", "steady weights"])
def test_the_costs_of_many_plans_between_counts(shape, n):
    rng = np.random.default_rng(0)
    P, Q = (rng.multinomial(total, rng.dirichlet([5] * k), 25) for k, total in zip(shape, (n, n + 2)))
    costs = rng.normal(size=(25, *shape)).round(1)

    expected = [
        linprog(cost.ravel(), A_eq=margins_of(*shape), b_eq=[*p, *q]).fun
        for p, q, cost in zip(P / n, Q / (n + 2), costs)
    ]
    np.testing.assert_allclose(optimal_costs(P, Q, costs), expected, rtol=0, atol=1e-12)


def test_many_plans_keep_their_small_costs_beside_a_remote_population():
    rng = np.random.default_rng(0)
    (P, Q), near = rng.multinomial(90, [0.25] * 4, (2, 20)), rng.uniform(size=(20, 4, 4))
    costs = np.pad(near, [(0, 0), (0, 1), (0, 1)], constant_values=1e18)
    costs[:, 4, 4] = 0
    found = optimal_costs(*(np.pad(counts, [(0, 0), (0, 1)], constant_values=10) for counts in (P, Q)), costs)
    np.testing.assert_allclose(found, 0.9 * optimal_costs(P, Q, near), rtol=1e-12)
