"""The evidence on the page of corrections, and the example data."""

import numpy as np
import ot
import pytest
from oracles import entropic_on_grid, equation_22
from samples import REFERENCE

from kwnb import RBF, Gaussian, Mixture, datasets, distance, transport
from kwnb.distances._plans import exact_plan

TABLES = REFERENCE["paper_tables"]["tables"]
WEIGHTS = [np.array([w, 1 - w]) for w in (0.1, 0.3, 0.5, 0.7, 0.9)]


@pytest.mark.parametrize("name", TABLES)
def test_the_tables_come_back_as_squared_distances(name):
    """The costs were fitted to the tables, so this checks the mixture layer only."""
    cost = np.array(TABLES[name]["fitted_cost"])
    found = [[np.vdot(exact_plan(p, q, cost).plan, cost) for q in WEIGHTS] for p in WEIGHTS]
    np.testing.assert_allclose(found, TABLES[name]["squared"], rtol=0, atol=0.0006)


def least_misfit(squared):
    """How near any 2 × 2 cost matrix comes to a table, as a root mean square. It has one of two plans."""
    misfits = []
    for steer in (np.eye(2), 1 - np.eye(2)):
        plans = np.array([ot.emd(p, q, steer).ravel() for p in WEIGHTS for q in WEIGHTS])
        cost = np.linalg.lstsq(plans, squared.ravel(), rcond=None)[0]
        misfits.append(np.sqrt(np.mean((plans @ cost - squared.ravel()) ** 2)))
    return min(misfits)


@pytest.mark.parametrize("name", TABLES)
def test_the_tables_do_not_hold_distances(name):
    table = np.array(TABLES[name]["squared"])
    rounding = 0.001 * table.max()  # the most that three decimals can move a square
    assert least_misfit(table) < 0.0005 and least_misfit(table**2) > rounding


def test_no_distance_under_rbf_reaches_the_tables_largest_entry():
    far = [Gaussian.from_samples([x, x + 0.5], kernel=RBF(1)) for x in (0, 100)]
    assert distance(*far) == pytest.approx(np.sqrt(2))
    assert max(np.max(table["squared"]) for table in TABLES.values()) == 1.891 > np.sqrt(2)


def equation_31(dimension, log):
    """For N(0, 1) against N(1, 0.25) at ε = 0.5."""
    root = np.sqrt(1 + 16 / 0.5**2 * 0.25)
    return 1 + 1.25 - 0.5 / 2 * (root - log(1 + root) - dimension * log(5))


def test_equation_31_is_wrong():
    for dimension in (1, 100):  # coordinates that are 0 on both sides can change nothing
        first = np.eye(dimension)[0]
        moments = 0 * first, np.diag(first), first, np.diag(first) / 4
        found = transport(Gaussian(*moments[:2]), Gaussian(*moments[2:]), epsilon=0.5).squared
        assert [found, equation_22(*moments, 0.5), entropic_on_grid(0, 1, 1, 0.25, 0.5)] == pytest.approx(
            [1.704377] * 3, abs=1e-6
        )
    printed = [equation_31(dimension, log) for log in (np.log, np.log10) for dimension in (1, 100)]
    assert printed == pytest.approx([2.030, 41.86, 1.571, 18.87], rel=5e-4)


def test_the_entropic_path_starts_at_the_first_mean():
    result = transport(Gaussian(0, 1), Gaussian(8, 4), epsilon=0.5)
    assert [result.interpolate(t).mean.item() for t in (0, 0.25, 1)] == pytest.approx([0, 2, 8])
    assert [result.interpolate(t).cov.item() for t in (0, 1)] == pytest.approx([1, 4])


def test_the_example_on_the_line():
    a, b = datasets.paper_example()
    result, grid = transport(a, b), np.linspace(-0.3, 1.3, 4000)
    assert result.squared == pytest.approx(0.124219351831, abs=1e-12)
    np.testing.assert_allclose(result.plan, [[0.3, 0], [0.3, 0.4]])
    p, q = (m.pdf(grid) / m.pdf(grid).sum() for m in (a, b))
    assert ot.wasserstein_1d(grid, grid, p, q, p=2) == pytest.approx(0.1163, abs=5e-5)


def test_example_data():
    for (X, labels), (again, _) in zip(
        datasets.stand_ins().values(), datasets.stand_ins().values(), strict=True
    ):
        assert X.shape == (1000, 2) and Mixture.from_samples(X, labels, kernel=RBF(1)).weights.tolist() == [
            0.5,
            0.5,
        ]
        np.testing.assert_array_equal(X, again)
    assert datasets.digit_batches(12)["batch"].is_monotonic_increasing
    assert datasets.digit_batches(4).groupby("batch").size().tolist() == [450, 449, 449, 449]
